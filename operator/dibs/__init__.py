"""Reserve Kubernetes node capacity for pods that do not exist yet."""
