"""What the end-to-end tests run on: a shared sandbox, a handle on it, an auditor and a real kubelet."""
