"""The dibs command."""
