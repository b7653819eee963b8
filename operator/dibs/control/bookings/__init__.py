"""The controllers of bookings, of the calendar, and of the end of a window."""
