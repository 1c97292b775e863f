"""Utilities without domain knowledge: validation, JIT compilation, executors, serialisation."""
