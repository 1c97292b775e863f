"""Causal-State Splitting Reconstruction (Shalizi and Shalizi 2004)."""
