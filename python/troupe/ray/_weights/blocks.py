"""Copying, with a cast, between the user's arrays and raw memory."""

import contextlib
import functools
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy

from troupe._arrays import Kind, expose, kind_of, numpy_dtype
from troupe._shards import Box

Bytes: TypeAlias = "numpy.ndarray[Any, numpy.dtype[numpy.uint8]]"

_ALIGNMENT = 64

# By the start of a dtype's name. A cast may not go to a lower level.
_LEVELS = {"bool": 0, "int": 1, "uint": 1, "bfloat": 2, "float": 2, "complex": 3}


def aligned(place: int) -> int:
    return -(-place // _ALIGNMENT) * _ALIGNMENT


class Region(NamedTuple):
    """An array in raw memory. Its place and its strides are in bytes."""

    place: int
    item_bytes: int
    shape: Sequence[int]
    strides: Sequence[int]

    @classmethod
    def of(cls, part: Box, whole: Box, place: int, item_bytes: int) -> "Region":
        """`whole` lies at that place, in C order."""
        strides, stride = [], item_bytes
        for span, outer in zip(reversed(part), reversed(whole), strict=True):
            place += (span.start - outer.start) * stride
            strides.append(stride)
            stride *= len(outer)
        return cls(place, item_bytes, list(map(len, part)), strides[::-1])

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.item_bytes

    def bytes_in(self, memory: Bytes) -> Bytes:
        """With the bytes of each item along the last axis."""
        shape = [*self.shape[:-1], math.prod(self.shape[-1:]) * self.item_bytes]
        view: Bytes = numpy.ndarray(shape, numpy.uint8, memory, self.place, [*self.strides[:-1], 1])
        return view

    def view(self, memory: Bytes, dtype: str, kind: int) -> Any:
        """As a PyTorch tensor, or for any other kind as NumPy's array."""
        if kind != Kind.torch:
            return numpy.ndarray(self.shape, numpy_dtype(dtype), memory, self.place, self.strides)
        torch = sys.modules["torch"]
        flat = torch.frombuffer(
            memory,
            dtype=getattr(torch, dtype),
            offset=self.place,
            count=(memory.size - self.place) // self.item_bytes,
        )
        return flat.as_strided(self.shape, [stride // self.item_bytes for stride in self.strides])


def assign(target: Any, source: Any) -> None:
    """One of them is a region's view for the kind of the other."""
    to_kind, from_kind = kind_of(target), kind_of(source)
    if to_kind == Kind.torch:
        torch = sys.modules["torch"]
        with torch.inference_mode():  # Outside it, an engine's tensors may not be written.
            if target.dtype == source.dtype and target.dtype.itemsize == 1:
                # PyTorch cannot copy all of its narrow types, but as bytes it can.
                target, source = target.view(torch.uint8), source.view(torch.uint8)
            target.copy_(source)
    elif to_kind == Kind.cupy:
        with target.device:
            target[...] = sys.modules["cupy"].asarray(source)
    elif not isinstance(source.dtype, numpy.dtype):  # JAX's random keys.
        numpy.copyto(target, expose(source, False)[1])
    else:
        host = source.get() if from_kind == Kind.cupy else numpy.asarray(source)
        numpy.copyto(target, host, casting="unsafe")


@functools.cache
def can_cast(source: str, target: str, kind: int) -> bool:
    """Not if it would drop fractions or imaginary parts, or if the framework has no way to."""
    if source == target:
        return True
    levels = [
        next((level for start, level in _LEVELS.items() if name.startswith(start)), None)
        for name in (source, target)
    ]
    if levels[0] is None or levels[1] is None or levels[0] > levels[1]:
        return False
    with contextlib.suppress(AttributeError, RuntimeError, TypeError):
        if kind == Kind.torch:
            torch = sys.modules["torch"]
            torch.empty(1, dtype=getattr(torch, source), device="cpu").to(getattr(torch, target))
            return True
        before, after = numpy_dtype(source), numpy_dtype(target)
        numpy.zeros(1, before).astype(after)
        return not (before.names or after.names)  # A record stands for a dtype that NumPy lacks.
    return False
