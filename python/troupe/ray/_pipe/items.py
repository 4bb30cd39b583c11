"""Packing and unpacking a pipe's items, and hashing the keys that choose their consumer."""

import hashlib
import io
import math
import pickle
from typing import Any, NamedTuple

import numpy
from ray import cloudpickle

from troupe._arrays import Kind, expose, kind_of, snapshot
from troupe._core import item_bytes
from troupe._shards import Shard, has_layout, sample_of, shards_of

_MOST_BYTES_INLINE = 4096  # A smaller array is pickled: two copies cost less than a message.
_OVERHEAD = 128  # So that empty items fill a pipe too.
_ADDED = 2  # The `isbuiltin` of a dtype that a package has added, which has no `str` of its own.
_PLAIN = frozenset({type(None), bool, int, float, str, bytes, dict, list, tuple})


class PackedItem(NamedTuple):
    """An item ready to send: a pickle, and the arrays that travel beside it unpickled."""

    pickled: bytes
    arrays: list[Any]
    size: int
    key: int | None = None  # As `number_of` gives it. Only the producer knows it.


class _Packer(cloudpickle.CloudPickler):
    def __init__(self, file: io.BytesIO, copies: bool) -> None:
        super().__init__(file)  # type: ignore[no-untyped-call]
        self.copies = copies
        self.arrays: list[Any] = []
        self.array_bytes = 0

    def persistent_id(self, x: Any) -> Any:
        if type(x) in _PLAIN:
            return None
        if type(x) is numpy.ndarray:
            if (
                x.dtype.isbuiltin != _ADDED
                and x.dtype.kind in "biufc"
                and x.nbytes <= _MOST_BYTES_INLINE
            ):
                return x.shape, x.dtype.str, bytearray(x.tobytes())
            if not _holds_numbers(x.dtype):
                return None
            kind: int = Kind.numpy
        elif _is_spread(x):
            return [_local_part(x)]  # The mark is pickled in turn, and so its arrays come here.
        elif (kind := kind_of(x)) == Kind.numpy:
            return None
        expose(x, False)  # Refuses it now, before any part of the item has left.
        if self.copies:
            x = snapshot(x, kind)
            if kind in (Kind.torch, Kind.cupy):
                expose(x, False)  # Orders a GPU's copy before a send from any thread.
        self.arrays.append(x)
        width = x.dtype.size if kind == Kind.tensorflow else x.dtype.itemsize
        self.array_bytes += math.prod(x.shape) * width
        return len(self.arrays) - 1


class _Unpacker(pickle.Unpickler):
    arrays: list[Any]

    def persistent_load(self, mark: Any) -> Any:
        if isinstance(mark, list):
            return mark[0]
        return self.arrays[mark] if isinstance(mark, int) else numpy.ndarray(*mark)


def _is_spread(x: Any) -> bool:
    """Whether it is, or wraps, a DTensor or a JAX array of which other processes hold parts."""
    if isinstance(x, Shard):
        return _is_spread(x.array)
    kind = kind_of(x)
    return kind != Kind.numpy and has_layout(x) and not (kind == Kind.jax and x.is_fully_replicated)


def _local_part(x: Any) -> Shard | list[Shard]:
    shards = shards_of(x)
    if shards or not x.shape:
        return shards[0] if len(shards) == 1 else shards
    # An empty Shard still gives the tensor's shape and dtype.
    sample, zeros = sample_of(x), (0,) * len(x.shape)
    is_torch = kind_of(sample) == Kind.torch
    empty = sample.new_empty(zeros) if is_torch else numpy.empty(zeros, sample.dtype)
    return Shard(empty, zeros, x.shape)


def _holds_numbers(dtype: "numpy.dtype[Any]") -> bool:
    return dtype.isnative and item_bytes(dtype.name) is not None


def pack(item: Any, copies: bool, key: int | None) -> PackedItem:
    file = io.BytesIO()
    packer = _Packer(file, copies)
    try:
        packer.dump(item)  # type: ignore[no-untyped-call]
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"put: the item cannot be sent: {error}; pass arrays, or dicts, lists and tuples of "
            "arrays and plain values"
        ) from error
    except ValueError as error:
        raise ValueError(f"put: the item cannot be sent: {error}") from error
    size = file.tell() + packer.array_bytes + _OVERHEAD
    return PackedItem(file.getvalue(), packer.arrays, size, key)


def unpack(packed: PackedItem) -> Any:
    unpacker = _Unpacker(io.BytesIO(packed.pickled))
    unpacker.arrays = packed.arrays
    return unpacker.load()


def number_of(key: Any) -> int:
    """A hash that, unlike `hash`, is the same in every process. An integer hashes to itself."""
    if isinstance(key, int):
        return key
    if isinstance(key, float) and not math.isnan(key):
        return int(key) if key.is_integer() else _digest(key.hex().encode())
    if isinstance(key, str):
        return _digest(key.encode(errors="surrogatepass"))
    if isinstance(key, bytes):
        return _digest(key)
    if isinstance(key, tuple):
        return _digest(b",".join(b"" if part is None else b"%x" % number_of(part) for part in key))
    if getattr(key, "shape", None) == () and isinstance(plain := key.item(), int | float):
        return number_of(plain)
    raise TypeError(
        f"the key is {key!r:.100}, but a pipe's keys must be integers, floats other than NaN, "
        "strings, bytes, or tuples of those"
    )


def _digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little")
