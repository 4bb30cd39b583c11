"""MPI for arrays and actors.

`troupe.world()` gives the communicator of a script under mpirun, or of an actor that
`troupe.ray.form_world` has put in a world.
"""

import importlib
from typing import TYPE_CHECKING

from troupe import _caller as _caller  # Now, since importing in a wait could lose a Ctrl-C.
from troupe._core import Communicator, Request
from troupe._core import version as __version__
from troupe._errors import DeadlockError, Error, MismatchError, PeerLostError, TimeoutError
from troupe._worlds import world

__all__ = [
    "Communicator",
    "DeadlockError",
    "Error",
    "MismatchError",
    "PeerLostError",
    "Request",
    "TimeoutError",
    "__version__",
    "world",
]

if TYPE_CHECKING:
    from troupe import ray as ray
else:

    def __getattr__(name):
        if name == "ray":
            return importlib.import_module("troupe.ray")
        raise AttributeError(f"module 'troupe' has no attribute {name!r}")
