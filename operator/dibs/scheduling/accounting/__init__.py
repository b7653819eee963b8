"""What is reserved and used now, and whose it is."""
