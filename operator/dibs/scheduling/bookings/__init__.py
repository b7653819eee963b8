"""A Booking: its status, and the edges of its windows."""
