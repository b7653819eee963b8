"""Tests of the pure decision code. None of them needs a cluster."""
