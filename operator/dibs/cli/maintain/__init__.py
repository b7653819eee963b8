"""`dibs maintain`."""
