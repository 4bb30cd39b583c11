# mypy: allow-untyped-calls
"""Fitting a user's tree, axes and dtypes to the primitive in _jax_primitive.py."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from troupe._jax_primitive import Call

_SUMS = ("psum", "pmean", "psum_scatter")


class Axis(NamedTuple):
    argument: str  # Its name in the call.
    number: int

    def among(self, count: int, label: str) -> int:
        if not -count <= self.number < count:
            due = f"must be from {-count} to {count - 1}" if count else "there is no axis"
            raise ValueError(f"{self.argument} is {self.number}, but {due} for {label}")
        return self.number % count


class Layout(NamedTuple):
    """Where the ranks' blocks are in each array."""

    split: Axis | None = None  # In the input.
    join: Axis | None = None  # In the result.
    is_tiled: bool = False  # They share that axis with other items.

    def describe(self) -> str:
        axes = [f"{axis.argument}={axis.number}" for axis in (self.split, self.join) if axis]
        return f" with {', '.join(axes)}, tiled={self.is_tiled}" if axes else ""


def run(tree: Any, call: Call, layout: Layout) -> Any:
    entries, structure = jax.tree_util.tree_flatten_with_path(tree)
    labels, arrays, decoders = [], [], []
    for path, leaf in entries:
        array = leaf if isinstance(leaf, jax.Array) else jnp.asarray(leaf)
        label = f"x{jax.tree_util.keystr(path)} ({array.dtype.name}{list(array.shape)})"
        array, decode = _encode(_split(array, layout, call.size, label), call.name, label)
        labels.append(label)
        arrays.append(array)
        decoders.append(decode)
    call = call._replace(labels=tuple(labels), options=call.options + layout.describe())
    results = call.bind(arrays)
    if call.name == "pmean":
        results = [result / call.size for result in results]
    leaves = [
        _join(decode(result), layout, label)
        for result, decode, label in zip(results, decoders, labels, strict=True)
    ]
    return jax.tree_util.tree_unflatten(structure, leaves)


# For arrays that are not being traced. Step by step, a large tree would take many dispatches.
run_compiled = jax.jit(run, static_argnums=(1, 2))


def _split(array: jax.Array, layout: Layout, size: int, label: str) -> jax.Array:
    """Puts the ranks' blocks along a first axis."""
    if layout.split is None:
        return array
    axis = layout.split.among(array.ndim, label)
    shape = array.shape
    if shape[axis] % size if layout.is_tiled else shape[axis] != size:
        raise ValueError(
            f"axis {axis} of {label} has length {shape[axis]}, but must be the number of ranks, "
            f"{size}, or with tiled=True a multiple of it"
        )
    if layout.is_tiled:
        array = array.reshape(*shape[:axis], size, shape[axis] // size, *shape[axis + 1 :])
    return jnp.moveaxis(array, axis, 0)


def _join(blocks: jax.Array, layout: Layout, label: str) -> jax.Array:
    if layout.join is None:
        return blocks
    axis = layout.join.among(blocks.ndim - layout.is_tiled, label)
    array = jnp.moveaxis(blocks, 0, axis)
    if not layout.is_tiled:
        return array
    shape = array.shape
    return array.reshape(*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])


def _encode(array: jax.Array, name: str, label: str) -> tuple[Any, Callable[[Any], Any]]:
    """The array in a dtype that the library can move or sum, and how to change a result back."""
    dtype, is_summed = array.dtype, name in _SUMS
    if jnp.issubdtype(dtype, jax.dtypes.prng_key):
        if is_summed:
            raise TypeError(f"{label} holds random keys, which cannot be summed; leave it out")
        wrap = functools.partial(jax.random.wrap_key_data, impl=jax.random.key_impl(array))
        return jax.random.key_data(array), wrap

    def restore(result: jax.Array) -> jax.Array:
        return result.astype(dtype)

    def keep(result: jax.Array) -> jax.Array:
        return result

    if dtype.name == "bool" and is_summed:
        return array.astype("int32"), keep
    if jnp.issubdtype(dtype, jnp.integer) and jnp.iinfo(dtype).bits < 8:
        return array.astype("int32" if is_summed else "int8"), keep if name == "pmean" else restore
    if jnp.issubdtype(dtype, jnp.floating) and jnp.finfo(dtype).bits < (16 if is_summed else 8):
        return array.astype("float32"), restore
    return array, keep
