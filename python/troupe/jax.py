# mypy: allow-untyped-calls
"""Collectives for JAX that work under `jit`, `grad`, `vmap` and `scan`.

Each is like its namesake in `jax.lax`, with a communicator in place of the axis name. It takes a
tree of arrays, moves it in one fused transfer, and returns a tree of the same structure.
"""

import contextlib
import operator
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import jax

if jax.__version_info__ < (0, 6):
    raise ImportError(f"troupe.jax needs JAX 0.6 or later, but this is {jax.__version__}")

from troupe import _core
from troupe._core import Communicator
from troupe._jax_primitive import NO_RANK, Call, wait_for_dispatched
from troupe._jax_trees import Axis, Layout, run, run_compiled

__all__ = ["all_gather", "all_to_all", "pmean", "ppermute", "psum", "psum_scatter"]

Tree = TypeVar("Tree")

# A compiled function can then take one as an argument, and is compiled again for a new one.
jax.tree_util.register_static(Communicator)


def psum(x: Tree, comm: Communicator) -> Tree:
    """Sums each array over the ranks. Bools are counted, as int32.

    Its gradient is the `psum` of the ranks' cotangents. So `jax.grad` gives each rank the gradient
    of the sum of all ranks' results, with respect to its own arguments.

    Args:
        x: An array, or any pytree of arrays.
        comm: The ranks that take part.

    Returns:
        A tree like `x`, of the sums.
    """
    with _calling("psum", comm) as call:
        return _run(x, call, Layout())


def pmean(x: Tree, comm: Communicator) -> Tree:
    """Averages each array over the ranks: `psum(x, comm)`, divided by `comm.size`.

    Args:
        x: An array, or any pytree of arrays.
        comm: The ranks that take part.

    Returns:
        A tree like `x`, of the means.
    """
    with _calling("pmean", comm) as call:
        return _run(x, call, Layout())


def all_gather(x: Tree, comm: Communicator, *, axis: int = 0, tiled: bool = False) -> Tree:
    """Gives every rank the arrays of all ranks, in rank order.

    Args:
        x: An array, or any pytree of arrays.
        comm: The ranks that take part.
        axis: The axis of the result that the ranks' arrays lie along.
        tiled: Whether to concatenate them along an axis that they have, and not stack them along
            a new one.

    Returns:
        A tree like `x`, of all ranks' arrays.
    """
    with _calling("all_gather", comm) as call:
        return _run(x, call, Layout(join=_axis("axis", axis), is_tiled=bool(tiled)))


def psum_scatter(
    x: Tree, comm: Communicator, *, scatter_dimension: int = 0, tiled: bool = False
) -> Tree:
    """Sums each array over the ranks, and gives each rank its own part of the sum.

    Args:
        x: An array, or any pytree of arrays.
        comm: The ranks that take part.
        scatter_dimension: The axis to divide among the ranks.
        tiled: If false, that axis has the length `comm.size`, and the result lacks it. If true,
            its length is a multiple of `comm.size`, and each rank gets an equal slice.

    Returns:
        A tree like `x`, of this rank's parts.
    """
    with _calling("psum_scatter", comm) as call:
        split = _axis("scatter_dimension", scatter_dimension)
        return _run(x, call, Layout(split, is_tiled=bool(tiled)))


def all_to_all(
    x: Tree, comm: Communicator, split_axis: int, concat_axis: int, *, tiled: bool = False
) -> Tree:
    """Sends part i of each array to rank i, and joins the parts that arrive in rank order.

    Args:
        x: An array, or any pytree of arrays.
        comm: The ranks that take part.
        split_axis: The axis to divide among the ranks.
        concat_axis: The axis of the result that the parts lie along.
        tiled: If false, `split_axis` has the length `comm.size` and is removed, and `concat_axis`
            is a new axis. If true, the parts are equal slices, and are concatenated.

    Returns:
        A tree like `x`, of the joined parts.
    """
    with _calling("all_to_all", comm) as call:
        split, join = _axis("split_axis", split_axis), _axis("concat_axis", concat_axis)
        return _run(x, call, Layout(split, join, bool(tiled)))


def ppermute(x: Tree, comm: Communicator, perm: Iterable[tuple[int, int]]) -> Tree:
    """Sends each rank's arrays to another rank. A rank that is sent nothing gets zeros.

    Args:
        x: An array, or any pytree of arrays.
        comm: The ranks that take part.
        perm: Pairs of ranks, `(source, destination)`, the same on every rank. No two pairs have
            the same source, or the same destination.

    Returns:
        A tree like `x`, of the arrays that have arrived.
    """
    with _calling("ppermute", comm) as call:
        pairs = _checked_pairs(perm, comm.size)
        call = call._replace(
            options=f" with perm={pairs}",
            source=next((source for source, to in pairs if to == comm.rank), NO_RANK),
            destination=dict(pairs).get(comm.rank, NO_RANK),
        )
        return _run(x, call, Layout())


@contextlib.contextmanager
def _calling(name: str, comm: Communicator) -> Iterator[Call]:
    """Names the call in an error, and tells the other ranks of one that has kept this rank out."""
    if not isinstance(comm, Communicator):
        raise TypeError(
            f"{name}: comm is {comm!r:.100}, but must be a communicator, such as troupe.world()"
        )
    wait_for_dispatched()
    try:
        yield Call(name, _core.xla_key(comm), comm.size)
    except Exception as error:
        wait_for_dispatched()
        _core.raise_any_failure(comm, name)
        if type(error) in (TypeError, ValueError):
            error.args = (f"{name}: {error}",)
        comm._refuse(error)
        raise


def _run(x: Tree, call: Call, layout: Layout) -> Tree:
    leaves = jax.tree_util.tree_leaves(x)
    for leaf in leaves:
        if not hasattr(leaf, "dtype") and not isinstance(leaf, int | float | complex):
            raise TypeError(f"x holds {leaf!r:.100}, but must hold only arrays and numbers")
    if not leaves:
        return x
    result: Tree = (run if _has_tracer(leaves) else run_compiled)(x, call, layout)
    # An eager call waits, so that it can raise the communicator's own exception.
    if not wait_for_dispatched():
        jax.block_until_ready(result)
    return result


def _has_tracer(leaves: list[Any]) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)


def _axis(argument: str, value: int) -> Axis:
    try:
        return Axis(argument, operator.index(value))
    except TypeError:
        raise TypeError(f"{argument} is {value!r:.100}, but must be a static integer") from None


def _checked_pairs(perm: Iterable[tuple[int, int]], size: int) -> list[tuple[int, int]]:
    try:
        pairs = sorted((operator.index(source), operator.index(to)) for source, to in perm)
    except (TypeError, ValueError):
        raise TypeError(
            f"perm is {perm!r:.100}, but must be static pairs of ranks, (source, destination)"
        ) from None
    for ranks in zip(*pairs, strict=True):
        if len(set(ranks)) < len(ranks) or min(ranks) < 0 or max(ranks) >= size:
            raise ValueError(
                f"perm is {pairs!r:.200}, but its ranks must be from 0 to {size - 1}, and no "
                "source or destination may be repeated"
            )
    return pairs
