"""What is taken on each node and in each queue, and until when."""
