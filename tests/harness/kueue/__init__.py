"""A stand-in for Kueue 0.19 on the real API server. The fixture `kueue` installs it, and removes it again."""
