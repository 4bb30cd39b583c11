"""Naming the arrays of a state dict, and checking that they can be read or written."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

import numpy

from troupe._arrays import Kind, can_move, check_has_data, dtype_name, kind_of, numpy_dtype
from troupe._shards import (
    Shard,
    is_expanded,
    is_shard_list,
    jax_array_from,
    sample_of,
    shards_of,
    whole_shape,
)


class Held(NamedTuple):
    """What this process has of one tensor."""

    dtype: str
    item_bytes: int
    kind: int
    shape: tuple[int, ...]
    shards: list[Shard]
    finish: Callable[[], None] | None = None  # For when the shards have been filled.


def sources_in(state: Any) -> dict[str, Held]:
    return _held_in("state", state, lambda value, *_: _source_from(value))


def targets_in(into: Any) -> dict[str, Held]:
    return _held_in("into", into, _target_from)


def _held_in(noun: str, state: Any, describe: Callable[[Any, Any, Any], Held]) -> dict[str, Held]:
    """In the order of their names, so that it is the same in every process."""
    if not isinstance(state, Mapping):
        advice = "its state_dict()" if hasattr(state, "state_dict") else "a dict of arrays by name"
        raise TypeError(f"{noun} is a {type(state).__name__}; pass {advice}")
    found: dict[str, Held] = {}
    for name, container, key in _leaves_of(state, ""):
        if name in found:
            raise ValueError(f"{noun} has two entries that are both named {name!r}; rename one")
        try:
            found[name] = describe(container[key], container, key)
        except (TypeError, ValueError) as error:
            raise type(error)(f"in {noun}[{name!r}], {error}") from None
    return dict(sorted(found.items()))


def _leaves_of(container: Any, prefix: str) -> Iterator[tuple[str, Any, Any]]:
    entries = container.items() if isinstance(container, Mapping) else enumerate(container)
    for key, value in entries:
        if isinstance(value, Mapping | list | tuple) and not is_shard_list(value):
            yield from _leaves_of(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", container, key


def _source_from(value: Any) -> Held:
    if kind_of(value) == Kind.tensorflow:
        value = numpy.asarray(value)
    shape, shards = whole_shape(value), shards_of(value)
    array = sample_of(value)
    kind, dtype = kind_of(array), array.dtype
    if not (can_move(dtype) and (kind in (Kind.torch, Kind.jax) or isinstance(dtype, numpy.dtype))):
        raise TypeError(f"the dtype is {dtype}, but must be one of numbers")
    if isinstance(array, numpy.ma.MaskedArray):
        raise TypeError("the array is masked, and its mask would be lost; pass its data and mask")
    check_has_data(*(shard.array for shard in shards))
    return Held(dtype_name(dtype), dtype.itemsize, kind, shape, shards)


def _target_from(value: Any, container: Any, key: Any) -> Held:
    if kind_of(value) == Kind.tensorflow:
        raise TypeError("the tensor is TensorFlow's, and cannot be written; pass a NumPy array")
    held = _source_from(value)
    if kind_of(value) != Kind.jax:
        for shard in held.shards:
            _check_writable(shard.array)
        return held
    if not isinstance(container, MutableMapping | list):
        raise TypeError(
            f"the JAX array has to be replaced, but is in a {type(container).__name__}; put it in "
            "a dict or a list"
        )
    dtype = numpy_dtype(held.dtype)
    blocks = [Shard(numpy.empty(s.array.shape, dtype), s.offset, s.shape) for s in held.shards]

    def replace() -> None:
        container[key] = jax_array_from(value, blocks)

    return held._replace(kind=Kind.numpy, shards=blocks, finish=replace)


def _check_writable(x: Any) -> None:
    kind = kind_of(x)
    if kind == Kind.jax or (kind == Kind.numpy and not x.flags.writeable):
        raise TypeError("the array is read-only; pass one that can be written")
    if is_expanded(x):
        raise TypeError("the array is an expanded view, whose items share memory; pass a copy")
