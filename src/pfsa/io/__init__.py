"""Reading of files and data frames into a `Dataset`."""
