"""The steps in the life of a reservation. `handover.py` lets an owner in."""
