"""Where a DTensor's local tensor lies in the whole one.

PyTorch's own functions for this are private, differ between its versions, and in most of them
cannot describe a local tensor that is several blocks. So the layout is worked out here.

Each mesh dimension that shards an axis makes a *cut*: it divides what is left of the axis as
`torch.chunk` does, and keeps this process's chunk. A strided cut first divides it into `groups`
chunks, and keeps this process's chunk of each. What is left is a list of *runs* of indices, which
lie end to end in the local tensor.
"""

import functools
import itertools
import math
import sys
from typing import Any, NamedTuple

_Box = tuple[range, ...]


class _Cut(NamedTuple):
    axis: int
    chunks: int
    chosen: int
    groups: int


def is_dtensor(x: Any) -> bool:
    # Another thread may be half-way through importing the module.
    return isinstance(x, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def local_tensor(x: Any) -> Any:
    """As `to_local()`, but detached, finished, and several times as quick."""
    local = x._local_tensor
    return (local.trigger_wait() if hasattr(local, "trigger_wait") else local).detach()


def blocks_of(x: Any) -> list[tuple[Any, _Box]]:
    """Views of the local tensor, each with the indices that it covers in the whole one."""
    coordinate = x.device_mesh.get_coordinate()
    cuts = _cuts_of(x, coordinate or [0] * len(x.placements))
    if coordinate is None:  # This process is not in the mesh.
        return []
    local = local_tensor(x)
    local_shape, blocks = _layout(tuple(x.shape), cuts)
    if local.shape != local_shape and (local.numel() or math.prod(local_shape)):
        raise ValueError(
            f"the DTensor has shape {tuple(x.shape)} and placements {x.placements}, by which its "
            f"local tensor has shape {local_shape}, but that has shape {tuple(local.shape)}; give "
            "from_local the right shape, or use a troupe.Shard for a split of your own"
        )
    return [(local[index] if len(blocks) > 1 else local, box) for index, box in blocks]


def _cuts_of(x: Any, coordinate: Any) -> tuple[_Cut, ...]:
    """In the order in which they are made."""
    cuts: dict[int, _Cut] = {}
    for mesh_dim, (placement, chunks) in enumerate(
        zip(x.placements, x.device_mesh.shape, strict=True)
    ):
        groups = getattr(placement, "split_factor", None)  # Only _StridedShard has one.
        if groups or placement.is_shard():
            axis = placement.dim % x.ndim
            cuts[mesh_dim] = _Cut(axis, chunks, coordinate[mesh_dim], int(groups or 1))
        elif not placement.is_replicate():
            raise ValueError(
                f"the DTensor has the placement {placement!r}, so its local tensor is not a part "
                "of its values; redistribute it to Shard or Replicate first"
            )
    if len(cuts) < 2:
        return tuple(cuts.values())
    if any(cut.groups > 1 for cut in cuts.values()):
        is_order = getattr(x._spec, "use_strided_shard_as_shard_order", True)
        return _unstrided(tuple(cuts.values())) if is_order else tuple(cuts.values())
    order = [
        dim for entry in getattr(x._spec, "shard_order", None) or () for dim in entry.mesh_dims
    ]
    return tuple(cuts[mesh_dim] for mesh_dim in order or cuts)


@functools.lru_cache(maxsize=4096)
def _unstrided(cuts: tuple[_Cut, ...]) -> tuple[_Cut, ...]:
    """The plain cuts, in another order, that the strided ones stand for, if there are such.

    FSDP2 cuts what tensor parallelism has cut already, though its mesh dimension comes first. It
    records that as a strided cut with a group for each earlier chunk. The two readings differ
    only where the chunks are uneven.
    """
    ordered: list[_Cut] = []
    for cut in reversed(cuts):
        chunks_before = [
            math.prod(earlier.chunks for earlier in ordered[:place] if earlier.axis == cut.axis)
            for place in range(len(ordered) + 1)
        ]
        if cut.groups not in chunks_before:
            return cuts
        ordered.insert(chunks_before.index(cut.groups), cut._replace(groups=1))
    return tuple(ordered)


@functools.lru_cache(maxsize=4096)
def _layout(
    shape: tuple[int, ...], cuts: tuple[_Cut, ...]
) -> tuple[tuple[int, ...], list[tuple[tuple[slice, ...], _Box]]]:
    """The local tensor's shape, and for each block its index there and its box in the whole."""
    runs = [[range(length)] for length in shape]
    for cut in cuts:
        runs[cut.axis] = _runs_after(cut, runs[cut.axis])
    placed = [list(zip(_places_of(along), along, strict=True)) for along in runs]
    blocks = [
        (tuple(place for place, _ in block), tuple(run for _, run in block))
        for block in itertools.product(*placed)
    ]
    return tuple(sum(map(len, along)) for along in runs), blocks


def _places_of(runs: list[range]) -> list[slice]:
    edges = itertools.accumulate(map(len, runs), initial=0)
    return [slice(*ends) for ends in itertools.pairwise(edges)]


def _chunk(span: range, chunks: int, chosen: int) -> range:
    length = -(-len(span) // chunks)
    return span[chosen * length : (chosen + 1) * length]


def _runs_after(cut: _Cut, runs: list[range]) -> list[range]:
    local = range(sum(map(len, runs)))
    left: list[range] = []
    for group in range(cut.groups):
        kept = _chunk(_chunk(local, cut.groups, group), cut.chunks, cut.chosen)
        for place, run in zip(_places_of(runs), runs, strict=True):
            if part := run[max(kept.start - place.start, 0) : max(kept.stop - place.start, 0)]:
                if left and left[-1].stop == part.start:
                    part = range(left.pop().start, part.stop)
                left.append(part)
    return left
