"""Find regimes within sequences and clusters of sequences, by divisive Bayesian tests."""
