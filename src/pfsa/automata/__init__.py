"""Arrays and kernels of weighted automata: filtering, scoring, sampling, minimisation."""
