"""Failing the methods of an actor in which another MPI runs, as a world of its own.

Nothing tells us when that starts. But every result of a method is serialized, so we look then.
"""

import functools
from collections.abc import Callable
from typing import Any

from ray._private.serialization import SerializationContext
from ray.exceptions import RayError

from troupe import _core


@functools.cache
def check_results(is_in_world: Callable[[], bool]) -> None:
    rays_own = SerializationContext.serialize

    @functools.wraps(rays_own)
    def serialize(context: SerializationContext, value: Any) -> Any:
        if not isinstance(value, RayError) and is_in_world():
            _core.refuse_other_mpi("in a world of actors")
        return rays_own(context, value)

    SerializationContext.serialize = serialize  # type: ignore[method-assign, assignment]
