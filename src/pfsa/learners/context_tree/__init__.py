"""Variable-order context trees, pruned and merged into a large machine."""
