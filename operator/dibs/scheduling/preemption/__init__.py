"""Evicting pods of lower priority for a reservation."""
