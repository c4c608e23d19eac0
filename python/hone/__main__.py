"""The `hone` command, which is a program inside this package."""

import os
import signal
import sys
from pathlib import Path

from hone import _core


def main() -> None:
    program = Path(_core.__file__).parent / "bin" / "hone"
    # Python ignores it, and the program would then complain when piped into `head`.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, ["hone", *sys.argv[1:]])


if __name__ == "__main__":
    main()
