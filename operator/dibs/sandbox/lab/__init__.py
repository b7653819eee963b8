"""What `dibs sandbox --ui` shows: three teams that share two models of GPU."""
