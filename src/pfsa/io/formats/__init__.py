"""Readers of the formats that are not tables."""
