"""`dibs report`: who reserved, used and wasted what."""
