"""`python -m bnlearn_params`, which is the `bnlearn-params` command."""

import sys

from bnlearn_params.cli import main

if __name__ == "__main__":
    sys.exit(main())
