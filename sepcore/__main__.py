"""`python -m sepcore`."""

import sys

from sepcore._cli import main

if __name__ == "__main__":
    sys.exit(main())
