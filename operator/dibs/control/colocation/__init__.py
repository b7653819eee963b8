"""Lends idle capacity to best-effort pods, and takes it back."""
