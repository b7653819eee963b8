"""Maintenance windows: who is in their way, and their status."""
