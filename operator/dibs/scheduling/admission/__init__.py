"""The admission cycle of the queues: who goes ahead, and who must make way."""
