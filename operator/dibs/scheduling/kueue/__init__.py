"""The AdmissionCheck: whether the pods of a Kueue Workload have room. Start at `plan.py`."""
