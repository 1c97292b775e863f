"""Statistics on plain arrays: Markov chains, hypothesis tests, marginal likelihoods."""
