"""State diagrams and the shared figure style."""
