"""Lending, with the real leader and webhook on the API server in memory."""
