"""MPI for arrays and actors.

`troupe.world()` gives the communicator of a script under mpirun, or of a process that
`troupe.ray.form_world`, `troupe.dask.form_world` or `troupe.join` has put in a world.
"""

import contextlib
import importlib
from typing import TYPE_CHECKING

from troupe import _caller as _caller  # Now, since importing in a wait could lose a Ctrl-C.
from troupe import _imports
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
    "Shard",
    "TimeoutError",
    "__version__",
    "join",
    "leave",
    "world",
]

if TYPE_CHECKING:
    from troupe import dask as dask
    from troupe import jax as jax
    from troupe import ray as ray
    from troupe import torch as torch
    from troupe._joining import join, leave
    from troupe._shards import Shard
else:
    # Each is loaded on first use, so that a rank starts quickly.
    def __getattr__(name):
        if name in ("dask", "jax", "ray", "torch"):
            return importlib.import_module(f"troupe.{name}")
        if name in ("join", "leave"):
            return getattr(importlib.import_module("troupe._joining"), name)
        if name == "Shard":
            return importlib.import_module("troupe._shards").Shard
        raise AttributeError(f"module 'troupe' has no attribute {name!r}")


def _register_with_torch() -> None:
    with contextlib.suppress(Exception):  # It is for `import troupe.torch` to say what is wrong.
        importlib.import_module("troupe.torch")


_imports.when_imported("torch", _register_with_torch)
