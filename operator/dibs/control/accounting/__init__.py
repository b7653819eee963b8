"""Keeps the resource-hours in the cluster."""
