"""Multichannel examples, their discretisation and their lagged features."""
