# mypy: allow-untyped-calls
"""Fitting a user's tree, axes and dtypes to the primitive in _jax_primitive.py."""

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


class _Leaf:
    """One array, on its way to the primitive and back."""

    def __init__(self, path: Any, value: Any, call: Call, layout: Layout) -> None:
        self._array = array = value if isinstance(value, jax.Array) else jnp.asarray(value)
        self._call = call
        self._layout = layout
        self.label = f"x{jax.tree_util.keystr(path)} ({array.dtype.name}{list(array.shape)})"
        self._has_keys = jnp.issubdtype(array.dtype, jax.dtypes.prng_key)
        if self._has_keys and call.name in _SUMS:
            raise TypeError(f"{self.label} holds random keys, which cannot be summed; leave it out")
        self._wider = _wider_dtype(array.dtype, call.name)

    def operand(self) -> jax.Array:
        array = self._array.astype(self._wider) if self._wider else self._array
        array = _split(array, self._layout, self._call.size, self.label)
        return jax.random.key_data(array) if self._has_keys else array

    def result(self, blocks: jax.Array) -> jax.Array:
        dtype = self._array.dtype
        if self._has_keys:
            blocks = jax.random.wrap_key_data(blocks, impl=jax.random.key_impl(self._array))
        array = _join(blocks, self._layout, self.label)
        if self._call.name == "pmean":
            array = array / self._call.size
            if not jnp.issubdtype(dtype, jnp.inexact):
                return array
        if not self._wider or dtype.name == "bool":
            return array
        if dtype.name == "float16":
            return array.astype(dtype)
        # JAX 0.6 would convert first, and then garble the items of under a byte as it transposes.
        narrowed: jax.Array = jax.lax.optimization_barrier(array.ravel()).astype(dtype)
        return narrowed.reshape(array.shape)


def run(tree: Any, call: Call, layout: Layout) -> Any:
    entries, structure = jax.tree_util.tree_flatten_with_path(tree)
    leaves = [_Leaf(path, value, call, layout) for path, value in entries]
    labels = tuple(leaf.label for leaf in leaves)
    call = call._replace(labels=labels, options=call.options + layout.describe())
    results = call.bind([leaf.operand() for leaf in leaves])
    return jax.tree_util.tree_unflatten(structure, map(_Leaf.result, leaves, results))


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


def _wider_dtype(dtype: Any, call: str) -> str | None:
    """What to convert to, if the library cannot move or sum that dtype, or a mean may overflow."""
    is_summed = call in _SUMS
    if call == "pmean" and dtype.name in ("float16", "int8", "uint8", "int16", "uint16"):
        return "float32"
    if dtype.name == "bool" and is_summed:
        return "int32"
    if jnp.issubdtype(dtype, jnp.integer) and jnp.iinfo(dtype).bits < 8:
        return "int32" if is_summed else "int8"
    if jnp.issubdtype(dtype, jnp.floating) and jnp.finfo(dtype).bits < (16 if is_summed else 8):
        return "float32"
    return None
