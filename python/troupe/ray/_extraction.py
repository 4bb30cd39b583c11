"""Taking the arrays out of what a method returns, for Ray Direct Transport.

Ray does that for one exact class of each transport, and from then on pickles that class the slow
way in all of the process's other calls. So for this transport alone, its step is replaced.
"""

import functools
import io
import pickle
import sys
from typing import Any

import numpy
import ray
from ray._private.serialization import SerializationContext
from ray.cloudpickle import CloudPickler

from troupe._arrays import Kind, can_move, check_has_data, kind_of
from troupe.ray._support import NAME


def _can_travel(x: Any) -> bool:
    """Whether Troupe sends it as an array. Ray pickles the rest, down to any plain arrays in it."""
    kind = kind_of(x, if_no_array=-1)
    if kind == Kind.torch:
        torch = sys.modules["torch"]
        is_plain = type(x) is torch.Tensor and x.layout == torch.strided and not x.is_nested
        is_plain = is_plain and not x.is_quantized
        is_plain = is_plain and x.device.type in ("cpu", "cuda")
    elif kind == Kind.numpy:
        is_plain = type(x) is numpy.ndarray
    else:
        is_plain = kind in (Kind.jax, Kind.cupy)
    return is_plain and can_move(x.dtype)


def _arrived(index: int) -> Any:
    context = ray._private.worker.global_worker.get_serialization_context()  # type: ignore[no-untyped-call]
    return context._thread_local.rdt_tensors[index]


class _Arrays(list[Any]):
    def __bool__(self) -> bool:
        """`ray.put` would otherwise not record a value with no arrays, and `ray.get` would fail."""
        return True


class _Pickler(CloudPickler):
    arrays: list[Any]

    def reducer_override(self, value: Any) -> Any:
        if not _can_travel(value):
            return super().reducer_override(value)  # type: ignore[no-untyped-call]
        check_has_data(value)
        self.arrays.append(value)
        return _arrived, (len(self.arrays) - 1,)


class _Result:
    """Is pickled inside Ray's own pickling, so that Ray counts the references in it."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.arrays = _Arrays()

    def __reduce__(self) -> tuple[Any, ...]:
        stream = io.BytesIO()
        pickler = _Pickler(stream, protocol=5)  # type: ignore[no-untyped-call]
        pickler.arrays = self.arrays
        pickler.dump(self.value)  # type: ignore[no-untyped-call]
        return pickle.loads, (stream.getvalue(),)


@functools.cache
def install() -> None:
    rays_own = SerializationContext.serialize_rdt_objects

    def serialize(context: SerializationContext, value: Any, tensor_transport: str) -> Any:
        if tensor_transport != NAME:
            return rays_own(context, value, tensor_transport)
        if isinstance(value, ray.exceptions.RayTaskError):
            return context.serialize(value), []
        result = _Result(value)
        return context.serialize(result), result.arrays

    SerializationContext.serialize_rdt_objects = serialize  # type: ignore[method-assign, assignment]
