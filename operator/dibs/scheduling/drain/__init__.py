"""Making room on a node: who may be evicted, and how a node is closed and its room taken."""
