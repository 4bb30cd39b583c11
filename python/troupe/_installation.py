"""The library and the programs that come inside this package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

PREFIX = Path(__file__).parent


def run_program() -> NoReturn:
    """Behind each command that pip installs: becomes the program of the same name."""
    program = PREFIX / "bin" / Path(sys.argv[0]).name
    if program.name.startswith("mpif") and not program.exists():
        sys.exit(f"{program.name}: Troupe was built without gfortran; install it, and Troupe again")
    os.environ.setdefault("TROUPE_PYTHON", sys.executable)
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [str(program), *sys.argv[1:]])
