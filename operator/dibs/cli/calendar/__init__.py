"""`dibs calendar`."""
