"""Serves the AdmissionCheck of Kueue."""
