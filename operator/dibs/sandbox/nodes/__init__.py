"""Simulated nodes: one process that plays the kubelet for every Node labelled `dibs.dev/simulated=true`."""
