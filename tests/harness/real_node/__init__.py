"""A real kubelet with containerd and runc, unprivileged and in namespaces of its own."""
