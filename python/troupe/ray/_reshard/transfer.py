"""One member's sends and receives in a move."""

from collections.abc import Iterator
from typing import Any

import numpy

from troupe._arrays import Kind, allocate, convert, expose, kind_of, snapshot
from troupe._core import Communicator
from troupe._shards import Shard, index_in, jax_array_from, shards_of
from troupe.ray._reshard.arguments import Argument, Leaf, Path, map_leaves, spell
from troupe.ray._reshard.routing import Piece, Routes


class Transfer:
    """Making one does all that can fail in this member alone, such as allocating its results."""

    def __init__(
        self, routes: Routes, shard: Argument | None, out: Argument | None, kind: str | None
    ) -> None:
        self._out = out
        self._results = {
            path: leaf._replace(kind=Kind[kind]) if kind else leaf
            for path, leaf in routes.results.items()
        }
        self._targets = {path: [_new_array(path, leaf)] for path, leaf in self._results.items()}
        if out:
            for path, blocks in out.blocks.items():
                self._targets[path] = [_writable(block.array, out.leaves[path]) for block in blocks]
        sources = {
            path: [_sliceable(block.array) for block in blocks]
            for path, blocks in (shard.blocks if shard else {}).items()
        }
        self._receives = _views(routes.receives, self._targets)
        self._sends = _views(routes.sends, sources)
        if out:  # It may overlap the shard.
            for views in self._sends.values():
                views[:] = [snapshot(view, kind_of(view)) for view in views]

    def run(self, communicator: Communicator) -> None:
        requests = [communicator.irecv(rank, out=views) for rank, views in self._receives.items()]
        requests += [communicator.isend(views, rank) for rank, views in self._sends.items()]
        for request in requests:
            request.wait()

    def result(self, structure: Any) -> Any:
        """In a target. `structure` is that of the first source's shard."""
        if not (out := self._out):
            return map_leaves(
                lambda path, _: convert(self._targets[path][0], self._results[path].kind), structure
            )
        if all(leaf.kind != Kind.jax for leaf in out.leaves.values()):
            return out.tree
        return map_leaves(
            lambda path, x: _filled(x, iter(self._targets[path])), out.tree, keeps_types=True
        )


def _views(pieces: dict[int, list[Piece]], blocks: dict[Path, list[Any]]) -> dict[int, list[Any]]:
    return {
        rank: [blocks[each.path][each.block][index_in(each.box, each.block_box)] for each in some]
        for rank, some in pieces.items()
    }


def _new_array(path: Path, leaf: Leaf) -> Any:
    # A slice of an immutable array is a copy, so that is put together on the host.
    on_device = leaf.is_on_device and leaf.kind in (Kind.torch, Kind.cupy)
    try:
        return allocate(leaf.kind, leaf.dtype, list(leaf.shape), on_device, None)
    except (AttributeError, TypeError) as error:
        raise TypeError(
            f"{spell('the result', path)} cannot be an array of {Kind(leaf.kind).name} with dtype "
            f"{leaf.dtype} ({error}); pass another kind"
        ) from None


def _writable(array: Any, leaf: Leaf) -> Any:
    if kind_of(array) != Kind.jax:
        return array
    return allocate(Kind.jax, leaf.dtype, list(array.shape), False, None)


def _sliceable(array: Any) -> Any:
    """Slices of JAX's and TensorFlow's arrays are copies, but those of NumPy's views are not."""
    if kind_of(array) == Kind.torch:
        return array
    exposed = expose(array, False)[1]
    return exposed if isinstance(exposed, numpy.ndarray) else array


def _filled(x: Any, arrays: Iterator[Any]) -> Any:
    """A leaf of `out`, with new JAX arrays in place of its own. `arrays` has its blocks."""
    if isinstance(x, list):
        return [_filled(shard, arrays) for shard in x]
    if isinstance(x, Shard):
        return Shard(_filled(x.array, arrays), x.offset, x.shape)
    blocks = [Shard(next(arrays), block.offset, block.shape) for block in shards_of(x)]
    return jax_array_from(x, blocks) if kind_of(x) == Kind.jax else x
