"""CRISSiS: compression via recursive identification of self-similar semantics."""
