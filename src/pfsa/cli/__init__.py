"""The command line: parse options, call the library and print the results."""
