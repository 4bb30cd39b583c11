"""Which pieces of the trainers' blocks a reader needs, grouped in the units in which they move."""

import collections
import difflib
import hashlib
import math
from collections.abc import Iterator
from typing import NamedTuple

from troupe._errors import MismatchError
from troupe._shards import Box, overlap
from troupe.ray._weights.blocks import Region, aligned, can_cast
from troupe.ray._weights.catalog import Block, Catalog, describe, listed
from troupe.ray._weights.state import Held

# Large enough to hide a request's cost, and small enough that a relay soon has one to pass on.
CHUNK_BYTES = 16 << 20


class Piece(NamedTuple):
    """Where one of the reader's shards overlaps a block, or a part of that."""

    name: str
    shard: int
    box: Box
    block: Block
    dtype: str
    packed: Region  # In a copy of its segment.

    def region_in(self, trainer: int | None) -> Region:
        """In that trainer's snapshot, or for None in a relay's copy."""
        if trainer is None:
            return self.packed
        place = self.block.places[trainer]
        return Region.of(self.box, self.block.box, place, self.packed.item_bytes)


class Chunk(NamedTuple):
    start: int
    end: int
    pieces: list[Piece]


class Segment(NamedTuple):
    name: str  # The same for all readers that need the same pieces.
    trainers: tuple[int, ...]  # Each has all of them.
    chunks: list[Chunk]
    net_bytes: int  # Without the padding.


def check_fit(catalog: Catalog, number: int, targets: dict[str, Held]) -> None:
    faults: list[str] = []
    for name, held in targets.items():
        if (tensor := catalog.tensors.get(name)) is None:
            hint = "" if faults else _suggest(name, catalog)
            faults.append(f"{name!r} has not been published{hint}")
        elif tensor.shape != held.shape:
            faults.append(f"{name!r} has the shape {held.shape} here, but {tensor.shape} there")
        elif not can_cast(tensor.dtype, held.dtype, held.kind):
            faults.append(f"{name!r} is {held.dtype} here, to which {tensor.dtype} is not cast")
    _raise_for(number, faults)


def _suggest(name: str, catalog: Catalog) -> str:
    nearest = difflib.get_close_matches(name, catalog.tensors, 1)
    return f", but {nearest[0]!r} has" if nearest else ""


def _raise_for(number: int, faults: list[str]) -> None:
    if faults:
        raise MismatchError(f"into does not fit the trainers' version {number}:{listed(faults)}")


def make_plan(catalog: Catalog, number: int, targets: dict[str, Held]) -> list[Segment]:
    """For targets that pass `check_fit`."""
    needs: dict[tuple[int, ...], list[tuple[str, int, Box, Block]]] = collections.defaultdict(list)
    faults = []
    for name, held in targets.items():
        for index, shard in enumerate(held.shards):
            box = shard.box
            missing = _volume(box)
            for block in catalog.tensors[name].blocks:
                if (common := overlap(box, block.box)) is not None:
                    needs[tuple(block.places)].append((name, index, common, block))
                    missing -= _volume(common)
            if missing:
                faults.append(f"{name!r} lacks {missing} items of {describe(box)} in all trainers")
    _raise_for(number, faults)
    segments = [_pack(catalog, trainers, wanted) for trainers, wanted in needs.items()]
    # Readers of different parts then begin at different trainers.
    return sorted(segments, key=lambda segment: segment.name)


def _pack(
    catalog: Catalog, trainers: tuple[int, ...], wanted: list[tuple[str, int, Box, Block]]
) -> Segment:
    digest = hashlib.blake2b(digest_size=16)
    chunks: list[Chunk] = []
    pieces: list[Piece] = []
    start = end = net_bytes = 0
    for name, index, whole, block in wanted:
        dtype, item_bytes, *_ = catalog.tensors[name]
        digest.update(repr((name, dtype, whole)).encode())
        for box in _split(whole, item_bytes):
            packed = Region.of(box, box, aligned(end), item_bytes)
            if pieces and packed.place + packed.size - start > CHUNK_BYTES:
                chunks.append(Chunk(start, end, pieces))
                start, pieces = packed.place, []
            pieces.append(Piece(name, index, box, block, dtype, packed))
            end = packed.place + packed.size
            net_bytes += packed.size
    return Segment(digest.hexdigest(), trainers, [*chunks, Chunk(start, end, pieces)], net_bytes)


def _split(box: Box, item_bytes: int) -> Iterator[Box]:
    """Into boxes that each fit in a chunk."""
    if _volume(box) * item_bytes <= CHUNK_BYTES:
        yield box
        return
    axis = next(axis for axis, span in enumerate(box) if len(span) > 1)
    step = max(CHUNK_BYTES // (_volume(box[axis + 1 :]) * item_bytes), 1)
    for first in range(0, len(box[axis]), step):
        part = (*box[:axis], box[axis][first : first + step], *box[axis + 1 :])
        yield from _split(part, item_bytes)


def _volume(box: Box) -> int:
    return math.prod(map(len, box))
