"""A local cluster: a real control plane on loopback, simulated nodes, the chart and the operator."""
