"""Information measures, confidence intervals and tests, as functions of an automaton."""
