"""The chain of controllers above a pod, such as its RayCluster and that one's RayJob."""
