"""Finite-state predictors, their error rates, and the search for the best one."""
