"""Holding devices that DRA serves. `plan.py` is the rule, and `moves.py` the move."""
