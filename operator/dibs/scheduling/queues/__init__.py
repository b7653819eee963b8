"""What a ReservationQueue means for those in it: their admission, nodes, priority and limit."""
