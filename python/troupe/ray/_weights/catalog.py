"""Where each block of each tensor is, in the trainers' snapshots of one version.

These all travel as JSON, in which a named tuple is a list.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from troupe._errors import MismatchError
from troupe._shards import Box, overlap

Spans = Sequence[Sequence[int]]  # A box, as the start and the stop along each axis.

_MOST_LISTED = 20


class Published(NamedTuple):
    """One trainer's part of a tensor. Its *layout* is a dict of these, by name."""

    dtype: str
    item_bytes: int
    shape: Sequence[int]
    blocks: list[tuple[Spans, int]]  # Each with its place in the snapshot, in C order.


class Block(NamedTuple):
    box: Box
    places: dict[int, int]  # In the snapshot of each trainer that has it.


class Tensor(NamedTuple):
    dtype: str
    item_bytes: int
    shape: tuple[int, ...]
    blocks: list[Block]  # No two overlap.

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.item_bytes


def spans_of(box: Box) -> Spans:
    return [(span.start, span.stop) for span in box]


def _box_of(spans: Spans) -> Box:
    return tuple([range(*span) for span in spans])


def describe(box: Box) -> str:
    return f"[{', '.join(f'{span.start}:{span.stop}' for span in box)}]"


def listed(faults: list[str]) -> str:
    more = [f"and {len(faults) - _MOST_LISTED} more"] if len(faults) > _MOST_LISTED else []
    return "".join(f"\n  {line}" for line in faults[:_MOST_LISTED] + more)


def merge(number: int, layouts: list[dict[str, Any]]) -> dict[str, Any]:
    """The catalog, as `read` takes it. Raises MismatchError if the trainers disagree."""
    firsts: dict[str, tuple[int, Published]] = {}
    blocks: dict[str, dict[Box, dict[int, int]]] = {}
    faults: dict[str, str] = {}
    for trainer, layout in enumerate(layouts):
        for name, fields in layout.items():
            own = Published(*fields)
            other_trainer, other = firsts.setdefault(name, (trainer, own))
            if (own.dtype, own.shape) != (other.dtype, other.shape):
                faults.setdefault(
                    name,
                    f"{name!r} is {other.dtype} of shape {tuple(other.shape)} in trainer "
                    f"{other_trainer}, but {own.dtype} of shape {tuple(own.shape)} in trainer "
                    f"{trainer}",
                )
                continue
            known = blocks.setdefault(name, {})
            for spans, place in own.blocks:
                known.setdefault(_box_of(spans), {})[trainer] = place
    for name, known in blocks.items():
        if clash := _find_overlap(tuple(known)):
            a, b = (f"{describe(box)} in trainer {min(known[box])}" for box in clash)
            faults.setdefault(name, f"{name!r} has the blocks {a} and {b}, which partly overlap")
    if faults:
        raise MismatchError(
            f"the trainers' tensors of version {number} do not fit together. A plain array counts "
            f"as the whole tensor, so pass a part of one as a troupe.Shard:"
            f"{listed(list(faults.values()))}"
        )
    return {
        name: [*first[:3], [(spans_of(box), [*at.items()]) for box, at in blocks[name].items()]]
        for name, (_, first) in firsts.items()
    }


@functools.lru_cache(maxsize=64)  # Most tensors of a model are split alike.
def _find_overlap(boxes: tuple[Box, ...]) -> tuple[Box, Box] | None:
    if len(boxes) < 2:
        return None
    # A sweep along the axis with the most cuts compares each box with few others.
    axis = max(range(len(boxes[0])), key=lambda each: len({box[each] for box in boxes}))
    open_boxes: list[Box] = []
    for box in sorted(boxes, key=lambda each: each[axis].start):
        open_boxes = [each for each in open_boxes if each[axis].stop > box[axis].start]
        for other in open_boxes:
            if overlap(other, box) is not None:
                return other, box
        open_boxes.append(box)
    return None


class Catalog:
    """`name` is the same for all versions in which the trainers have the same layouts."""

    def __init__(self, name: str, merged: dict[str, Any]) -> None:
        self.name = name
        self.tensors = {
            tensor: Tensor(dtype, size, tuple(shape), [Block(_box_of(s), dict(p)) for s, p in at])
            for tensor, (dtype, size, shape, at) in merged.items()
        }
        self.bytes = sum(each.bytes for each in self.tensors.values())

    def batches(self, least_bytes: int) -> Iterator[dict[str, Tensor]]:
        """In the order of their names, which keeps a layer's tensors together."""
        batch, size = {}, 0
        for name, tensor in sorted(self.tensors.items()):
            batch[name] = tensor
            size += tensor.bytes
            if size >= least_bytes:
                yield batch
                batch, size = {}, 0
        yield batch
