"""What acts on the decisions."""
