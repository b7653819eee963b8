"""Bookings: what the calendar confirms, and the edges of a window."""
