"""Putting mpi4py on top of Troupe."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any

from troupe._errors import Error
from troupe._installation import PREFIX
from troupe._other_mpis import load_stand_ins

_ADVICE = (
    "Start a new process, and import mpi4py.MPI only after the world is formed: in an actor, "
    "inside the methods that use it. Or on Ray give the actor troupe.ray.runtime_env()"
)


def lead_to_troupe() -> None:
    """Has PyPI's mpi4py load Troupe, when it is imported."""
    os.environ["MPI4PY_LIBMPI"] = str(PREFIX / "lib/troupe/mpich/libmpi.so.12")
    os.environ.pop("MPI4PY_MPIABI", None)  # With it, mpi4py would ignore the other.
    load_stand_ins()  # For any other build of it.


def lead_to_troupe_unless_chosen() -> None:
    if "mpi4py.MPI" not in sys.modules and "MPI4PY_LIBMPI" not in os.environ:
        lead_to_troupe()


def defer_initialization() -> None:
    """Lets mpi4py be imported before a world is formed. The first call after that starts MPI.

    It sets no variable, since programs that this process starts would inherit that.
    """
    with contextlib.suppress(ModuleNotFoundError):
        import mpi4py

        mpi4py.rc.initialize = False
        mpi4py.rc.fast_reduce = False  # For the check on skipped collectives; see ray/_methods.py.


def is_initialized() -> bool:
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi is not None and bool(mpi.Is_initialized())


def finish_initialization() -> None:
    """After the first world has formed: does what an import before that has had to leave out."""
    if is_initialized() and sys.modules["mpi4py"].rc.errors == "exception":
        mpi = sys.modules["mpi4py.MPI"]
        for communicator in (mpi.COMM_SELF, mpi.COMM_WORLD):
            communicator.Set_errhandler(mpi.ERRORS_RETURN)


def _other_library(mpi: Any) -> str | None:
    name: str = mpi.Get_library_version().strip("\0\n ").splitlines()[0]
    return None if name.startswith("Troupe") else name


def check_not_too_early() -> None:
    """The library itself notices if it has been initialised, but not if another MPI has."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is not None and mpi.Is_initialized() and (other := _other_library(mpi)):
        raise Error(
            f"joining a world: MPI was initialised too early: mpi4py has started {other}, so its "
            f"MPI_COMM_WORLD can never be this world. {_ADVICE}"
        )


def adopter() -> Callable[[int | None], Any]:
    """What turns a communicator's handle, or None for MPI_COMM_WORLD, into mpi4py's object."""
    from mpi4py import MPI

    if other := _other_library(MPI):
        raise Error(f"mpi4py: it was imported too early, and has loaded {other}. {_ADVICE}")
    return lambda handle: MPI.COMM_WORLD if handle is None else MPI.Intracomm.fromint(handle)
