"""Minimum-description-length search for a small machine."""
