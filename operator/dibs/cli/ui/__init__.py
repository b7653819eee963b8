"""`dibs ui`: the calendar in a browser."""
