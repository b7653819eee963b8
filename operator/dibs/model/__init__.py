"""Slim records of what is in the cluster, and their indexes."""
