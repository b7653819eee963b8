"""The next action for a reservation, a set or a stand-in. A plan may use every feature."""
