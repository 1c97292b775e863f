"""Read data that does not fit in memory, one partition at a time."""
