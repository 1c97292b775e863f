"""The Bayes error of a source: exact values and bounds."""
