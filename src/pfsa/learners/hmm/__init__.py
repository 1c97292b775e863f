"""Learn a hidden Markov model, with the number of states chosen from the data."""
