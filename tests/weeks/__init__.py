"""Seeded random weeks, played through dibs's real controllers and judged by an oracle."""
