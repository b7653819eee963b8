"""The kinds that dibs serves, and the value types in them."""
