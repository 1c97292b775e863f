"""The search for the k-state predictor with the minimum error rate."""
