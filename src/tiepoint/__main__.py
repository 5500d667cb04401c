"""`python -m tiepoint`."""

import sys

from tiepoint.cli import main

if __name__ == "__main__":
    sys.exit(main())
