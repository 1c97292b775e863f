"""Inference that is not an estimator: transfer entropy, group comparison, score tables."""
