"""What a member of a resharding has passed to `move`, and how it describes that to the others.

An argument is a tree of dicts, lists and tuples. Each leaf stands for one tensor, and is known by
its path: the keys and indices that lead to it.
"""

import copy
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

from troupe._arrays import Kind, expose, kind_of
from troupe._core import item_bytes
from troupe._shards import (
    Box,
    Shard,
    has_layout,
    is_array,
    is_expanded,
    is_shard_list,
    overlap,
    sample_of,
    shards_of,
    whole_shape,
)

Path = tuple[str | int, ...]


class Leaf(NamedTuple):
    """All that the other members need to know of one."""

    dtype: str
    shape: tuple[int, ...]  # Of the whole tensor if it has a layout, and otherwise its own.
    boxes: tuple[Box, ...]  # Of its blocks, within that shape.
    has_layout: bool
    kind: int
    is_on_device: bool

    def __str__(self) -> str:
        noun = "part of a {} tensor" if self.has_layout else "{} array"
        return f"{noun.format(self.dtype)} of shape {self.shape}"


class Description(NamedTuple):
    shard: dict[Path, Leaf] | None = None
    out: dict[Path, Leaf] | None = None
    structure: Any = None  # The shard's tree, with each leaf's number in its place.
    complaint: str | None = None


def spell(noun: str, path: Path) -> str:
    """Such as shard['layers'][0]."""
    return noun + "".join(f"[{key!r}]" for key in path)


def map_leaves(
    function: Callable[[Path, Any], Any], tree: Any, keeps_types: bool = False, path: Path = ()
) -> Any:
    """Unless it `keeps_types`, a subclass of dict or tuple becomes a plain one."""
    if isinstance(tree, dict):
        made = copy.copy(tree) if keeps_types else {}
        for key, child in tree.items():
            made[key] = map_leaves(function, child, keeps_types, (*path, key))
        return made
    if isinstance(tree, list | tuple) and not is_shard_list(tree):
        children = [map_leaves(function, x, keeps_types, (*path, n)) for n, x in enumerate(tree)]
        if isinstance(tree, list):
            return children
        return getattr(tree, "_make", tuple)(children) if keeps_types else tuple(children)
    return None if tree is None and path else function(path, tree)


class Argument:
    """`shard` or `out`, checked."""

    def __init__(self, noun: str, tree: Any) -> None:
        self.tree = tree
        self.leaves: dict[Path, Leaf] = {}
        self.blocks: dict[Path, list[Shard]] = {}
        self._noun = noun
        self.structure = map_leaves(self._add, tree)

    def _add(self, path: Path, x: Any) -> int:
        name = spell(self._noun, path)
        if not all(type(key) in (str, int) for key in path):
            raise TypeError(f"{name:.200} has a key that is not a string or an integer")
        if not (is_array(x) or isinstance(x, Shard | list)):
            raise TypeError(
                f"{name} is {x!r:.100}, but must be an array, a DTensor, a troupe.Shard, or dicts, "
                "lists and tuples of those"
            )
        try:
            self.blocks[path] = blocks = shards_of(x)
            self.leaves[path] = _leaf_of(x, blocks, self._noun == "out")
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name}: {error}") from None
        return len(self.leaves) - 1


def _leaf_of(x: Any, blocks: list[Shard], is_output: bool) -> Leaf:
    boxes = tuple(block.box for block in blocks)
    if not is_output and isinstance(x, list):
        for first, second in itertools.combinations(boxes, 2):
            if overlap(first, second) is not None:
                raise ValueError(
                    "a list of Shards stands for one tensor, but two of these overlap; put the "
                    "Shards of different tensors in a dict or a tuple"
                )
    sample = sample_of(x)
    kind = kind_of(sample)
    for block in blocks:
        _check(block.array, is_output and kind_of(block.array) != Kind.jax)  # That is a template.
    if kind == Kind.numpy:
        dtype = str(expose(sample, False)[2])
    else:
        dtype = str(getattr(sample.dtype, "name", sample.dtype)).removeprefix("torch.")
    if item_bytes(dtype) is None:
        raise TypeError(f"the array has dtype {sample.dtype}, but must hold numbers")
    is_on_device = kind == Kind.cupy or (kind == Kind.torch and sample.is_cuda)
    if blocks and kind in (Kind.jax, Kind.tensorflow):
        is_on_device = not isinstance(expose(blocks[0].array, False)[1], numpy.ndarray)
    return Leaf(dtype, whole_shape(x), boxes, has_layout(x), int(kind), is_on_device)


def _check(array: Any, is_written: bool) -> None:
    """Refuses now what a send or a receive would refuse once others have begun."""
    _, exposed, _ = expose(array, is_written)
    if not is_written:
        return
    if isinstance(exposed, numpy.ndarray) and not exposed.flags.writeable:
        raise TypeError("out is read-only; leave out= off to get a new array")
    if is_expanded(array):
        raise TypeError("out is an expanded view, whose elements share memory; pass a copy")
