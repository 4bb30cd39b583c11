"""Checks that every package of Troupe must pass. `programs` is the folder with its mpirun."""

from shell import HERE, OVER_UCX, ROOT, run

PIP = ["-m", "pip", "--disable-pip-version-check"]
TIME_TO_BUILD = 1200


def solve_heat(programs, folder):
    run(programs / "mpicc", ROOT / "mpi-examples/heat.c", "-o", folder / "heat", "-lm")
    for settings in ({}, OVER_UCX):
        result = run(programs / "mpirun", "-n", 2, folder / "heat", env=settings)
        assert result.stdout.endswith(": correct\n")
        assert result.stderr == ""


def load_other_copies(programs, folder):
    """Loads the UCX, hwloc and PMIx of that folder: in one rank before Troupe, in one after."""
    rank = ["-n", 1, programs / "python", HERE / "other_copies.py"]
    run(programs / "mpirun", *rank, "before", folder, ":", *rank, "after", folder, env=OVER_UCX)
