"""`dibs book`."""
