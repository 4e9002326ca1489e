"""The `linreg` command, which is also `python -m linreg`."""

import os
import sys

from . import _core


def main() -> int:
    return _core.run_command([os.fsencode(word) for word in sys.argv])


if __name__ == "__main__":
    sys.exit(main())
