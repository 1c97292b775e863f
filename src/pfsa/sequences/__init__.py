"""Encoding of in-memory values as integer codes; binning; n-gram counts."""
