"""What dibs reads of Kueue."""
