"""`python -m pfsa` is the `pfsa` command."""

import sys

from pfsa.cli.app import main

if __name__ == "__main__":
    sys.exit(main())
