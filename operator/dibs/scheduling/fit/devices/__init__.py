"""Whether the ResourceClaims of a pod fit a node or a reservation."""
