"""`python -m reduce_svm` is `reduce-svm`."""

import sys

from reduce_svm.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
