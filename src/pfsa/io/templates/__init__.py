"""Message templates: one symbol for each kind of line in a raw log."""
