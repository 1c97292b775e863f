"""`AnomalyDetector`, for traces and for time series."""
