"""Permutation tests of the differences between groups of sequences."""
