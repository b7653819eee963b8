"""`dibs extend`, `dibs move booking/NAME`, `dibs skip`, `dibs end` and `dibs cancel`."""
