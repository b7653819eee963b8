"""Lending a reservation's idle room to borrowers, and getting it back when an owner comes."""
