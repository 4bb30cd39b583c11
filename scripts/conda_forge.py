"""Installs other MPIs, Pythons and the linter from conda-forge. Needs no conda.

Usage: conda_forge.py SPECIFICATION [COMPANION...], which prints the prefix.
"""

import asyncio
import fcntl
import os
import re
import subprocess
import sys
from pathlib import Path

import rattler

CACHE = Path(__file__).resolve().parent.parent / ".cache" / "conda"
OLDEST_PYTHON = 10


def install(specification: str, *companions: str) -> Path:
    """Returns the prefix of a package such as "mpich=5", installing it on first need."""
    prefix = CACHE / re.sub(r"\W", "", specification)
    finished = prefix / "finished"
    CACHE.mkdir(parents=True, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Tests run in parallel, and beside the downloads.
        if not finished.exists():
            print(f"Installing {specification} from conda-forge", file=sys.stderr)
            packages = _solve([specification, *companions])
            cache = CACHE / "packages"
            asyncio.run(rattler.install(packages, prefix, cache_dir=cache, show_progress=False))
            finished.touch()
    return prefix


def python(minor: int) -> Path:
    return install(f"python=3.{minor}") / "bin/python"


def newest_python_for_ray() -> Path:
    """The newest Python of conda-forge for which Ray has a wheel."""
    (newest,) = (each for each in _solve(["python"]) if each.name.normalized == "python")
    for minor in range(int(str(newest.version).split(".")[1]), OLDEST_PYTHON, -1):
        options = ["--only-binary=:all:", f"--python-version=3.{minor}"]
        query = [sys.executable, "-m", "pip", "index", "versions", "ray", *options]
        if subprocess.run(query, capture_output=True).returncode == 0:
            return python(minor)
    sys.exit(f"pip finds no wheel of Ray for a Python after 3.{OLDEST_PYTHON}; check its index")


def _solve(specifications: list[str]) -> list[rattler.RepoDataRecord]:
    gateway = rattler.Gateway(cache_dir=CACHE / "index")
    machine = rattler.VirtualPackage.detect()
    return asyncio.run(
        rattler.solve(["conda-forge"], specifications, gateway=gateway, virtual_packages=machine)
    )


if __name__ == "__main__":
    print(install(*sys.argv[1:]), flush=True)
    os._exit(0)  # Rattler's threads may crash an interpreter that is shutting down.
