"""Serves the AdmissionCheck of Kueue.

dibs finds Kueue within 20 s of its installation, and keeps the check's condition Active true while it is
installed.
"""
