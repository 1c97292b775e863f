"""`Classifier`: n-gram frequencies with ridge regression."""
