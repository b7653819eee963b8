"""Resource-hours by queue, namespace and day, and the form in which they are stored."""
