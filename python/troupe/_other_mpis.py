"""Putting Troupe under the libraries that were built for another MPI, and are loaded later."""

import contextlib
import ctypes
import functools

from troupe._installation import PREFIX


@functools.cache
def load_stand_ins() -> None:
    """A library that is loaded already serves all that ask for its name, whatever their RPATH.

    Their symbols are not made global, as the two ABIs have the same ones.
    """
    ctypes.CDLL(str(PREFIX / "lib/libmpi_abi.so.1"))
    ctypes.CDLL(str(PREFIX / "lib/troupe/mpich/libmpi.so.12"))
    with contextlib.suppress(OSError):  # Troupe may have been built without Fortran.
        ctypes.CDLL(str(PREFIX / "lib/troupe/mpich/libmpifort.so.12"))
