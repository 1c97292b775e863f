"""Algorithms that learn a probabilistic state machine from data."""
