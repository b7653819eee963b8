"""Bookings, and the calendar of what is confirmed."""
