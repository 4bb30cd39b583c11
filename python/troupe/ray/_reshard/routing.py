"""Which source sends which piece to which target. Every member works it out alike.

A source or a target is known by its rank among the members, in which the sources come first.
"""

import collections
import itertools
import math
from typing import NamedTuple

from troupe._errors import MismatchError
from troupe._shards import Box, overlap
from troupe.ray._reshard.arguments import Description, Leaf, Path, spell


class Terms(NamedTuple):
    """What a resharding was made with."""

    source_count: int
    target_ranks: tuple[int, ...]
    source_axis: int
    target_axis: int
    sizes: tuple[int, ...] | None

    def name_of(self, rank: int) -> str:
        is_source = rank < self.source_count
        return f"source {rank}" if is_source else f"target {self.target_ranks.index(rank)}"


class Piece(NamedTuple):
    """A box of a tensor, as one of the two members between which it moves sees it."""

    path: Path
    block: int  # Which of that member's blocks holds it.
    box: Box
    block_box: Box


class Routes(NamedTuple):
    """One member's share of a move. A source and a target list their pieces in the same order."""

    sends: dict[int, list[Piece]]  # By the target.
    receives: dict[int, list[Piece]]  # By the source.
    results: dict[Path, Leaf]  # The arrays to make, in a target that has passed no `out`.


class _Holder(NamedTuple):
    rank: int
    block: int


def routes_of(own_rank: int, terms: Terms, descriptions: list[Description]) -> Routes:
    sources = [each.shard for each in descriptions if each.shard is not None]
    outs = [descriptions[rank].out for rank in terms.target_ranks]
    _check_paths(sources, outs)
    has_layouts = any(leaf.has_layout for source in sources for leaf in source.values())
    routes = Routes({}, {}, {})
    loads = [0] * len(sources)
    covers: dict[object, list[tuple[Box, Box]]] = {}  # A model has few distinct layouts.
    for path in sources[0]:
        leaves = [source[path] for source in sources]
        whole, held = _placed(path, leaves) if has_layouts else _joined(path, leaves, terms)
        holders: dict[Box, list[_Holder]] = collections.defaultdict(list)
        for rank, boxes in enumerate(held):
            for block, box in enumerate(boxes):
                holders[box].append(_Holder(rank, block))
        distinct = tuple(holders)
        for place, (rank, out) in enumerate(zip(terms.target_ranks, outs, strict=True)):
            if out is None:
                due = _split(path, whole, terms, place)
                wanted: tuple[Box, ...] = (due,) if all(due) else ()
                if rank == own_rank:
                    routes.results[path] = whole._replace(shape=tuple(map(len, due)))
            else:
                wanted = _boxes_of_out(path, out[path], whole, terms, place)
            for block, box in enumerate(wanted):
                if (cover := covers.get((box, distinct))) is None:
                    cover = covers[box, distinct] = _cover(path, box, distinct, place)
                for part, origin in cover:
                    # Of several copies, the target's own, or else that of the least busy source.
                    holder = min(holders[origin], key=lambda h: (h.rank != rank, loads[h.rank]))
                    loads[holder.rank] += math.prod(map(len, part))
                    if holder.rank == own_rank:
                        piece = Piece(path, holder.block, part, origin)
                        routes.sends.setdefault(rank, []).append(piece)
                    if rank == own_rank:
                        piece = Piece(path, block, part, box)
                        routes.receives.setdefault(holder.rank, []).append(piece)
    return routes


def _mismatch(path: Path, text: str) -> MismatchError:
    return MismatchError(f"move: {spell('for ', path) + ', ' if path else ''}{text}")


def _check_paths(sources: list[dict[Path, Leaf]], outs: list[dict[Path, Leaf] | None]) -> None:
    first = sources[0]
    for side, noun, trees in ("source", "shard", sources), ("target", "out", outs):
        for place, tree in enumerate(trees):
            if tree is None or tree.keys() == first.keys():
                continue
            lacking = [spell("shard", path) for path in first if path not in tree]
            extra = [spell(noun, path) for path in tree if path not in first]
            findings = [
                f"only {who} has {', '.join(names[:8])}"
                + (f" and {len(names) - 8} more" if len(names) > 8 else "")
                for who, names in (("source 0", lacking), (f"{side} {place}", extra))
                if names
            ]
            raise MismatchError(
                f"move: {noun} in {side} {place} must have the same tensors as shard in source 0, "
                f"but {', and '.join(findings)}"
            )


def _placed(path: Path, leaves: list[Leaf]) -> tuple[Leaf, list[tuple[Box, ...]]]:
    """The whole tensor and each source's boxes, where a plain array is the whole tensor."""
    first = leaves[0]
    for place, leaf in enumerate(leaves):
        if (leaf.dtype, leaf.shape) != (first.dtype, first.shape):
            hint = "; beside DTensors or Shards, a plain array is a whole tensor"
            raise _mismatch(
                path,
                f"source 0 has a {first} and source {place} a {leaf}, but they must agree"
                + ("" if leaf.has_layout and first.has_layout else hint),
            )
    return first, [leaf.boxes for leaf in leaves]


def _joined(path: Path, leaves: list[Leaf], terms: Terms) -> tuple[Leaf, list[tuple[Box, ...]]]:
    """The same, where the sources' arrays lie end to end along `source_axis`."""
    first = leaves[0]
    if not -len(first.shape) <= terms.source_axis < len(first.shape):
        raise _mismatch(path, f"source_axis is {terms.source_axis}, but source 0 has a {first}")
    axis = terms.source_axis % len(first.shape)

    def common_part(leaf: Leaf) -> object:
        return leaf.dtype, len(leaf.shape), leaf.shape[:axis], leaf.shape[axis + 1 :]

    held, start = [], 0
    for place, leaf in enumerate(leaves):
        if common_part(leaf) != common_part(first):
            raise _mismatch(
                path,
                f"source 0 has a {first} and source {place} a {leaf}, but they may differ only "
                f"along axis {axis}",
            )
        held.append(_moved(leaf.boxes, axis, start))
        start += leaf.shape[axis]
    return first._replace(shape=(*first.shape[:axis], start, *first.shape[axis + 1 :])), held


def _moved(boxes: tuple[Box, ...], axis: int, by: int) -> tuple[Box, ...]:
    return tuple(
        _along(box, axis, range(box[axis].start + by, box[axis].stop + by)) for box in boxes
    )


def _along(box: Box, axis: int, span: range) -> Box:
    return (*box[:axis], span, *box[axis + 1 :])


def _split(path: Path, whole: Leaf, terms: Terms, place: int) -> Box:
    """A target's part, by `target_axis` and `sizes`. Each gets all of a tensor with no axes."""
    if not whole.shape:
        return ()
    if not -len(whole.shape) <= terms.target_axis < len(whole.shape):
        raise _mismatch(
            path, f"target_axis is {terms.target_axis}, but the tensor has shape {whole.shape}"
        )
    axis = terms.target_axis % len(whole.shape)
    least, longer = divmod(whole.shape[axis], len(terms.target_ranks))
    lengths = terms.sizes or [least + (each < longer) for each in range(len(terms.target_ranks))]
    edges = [0, *itertools.accumulate(lengths)]
    if edges[-1] != whole.shape[axis]:
        raise _mismatch(
            path,
            f"sizes add up to {edges[-1]}, but the array's length along target_axis is "
            f"{whole.shape[axis]}",
        )
    return _along(tuple(map(range, whole.shape)), axis, range(edges[place], edges[place + 1]))


def _boxes_of_out(path: Path, out: Leaf, whole: Leaf, terms: Terms, place: int) -> tuple[Box, ...]:
    if (out.dtype, out.shape) == (whole.dtype, whole.shape):
        return out.boxes
    due = whole._replace(has_layout=out.has_layout)
    choice = ""
    if not out.has_layout:
        part = _split(path, whole, terms, place)
        due = due._replace(shape=tuple(map(len, part)))
        if (out.dtype, out.shape) == (due.dtype, due.shape):
            axis = terms.target_axis % len(part)
            return _moved(out.boxes, axis, part[axis].start)
        if due.shape != whole.shape:
            choice = f", or of shape {whole.shape} for the whole tensor"
    raise _mismatch(path, f"in target {place}, out is a {out}, but must be a {due}{choice}")


def _cover(path: Path, wanted: Box, held: tuple[Box, ...], place: int) -> list[tuple[Box, Box]]:
    """Disjoint parts that make up `wanted`, each with the one of `held` that it lies in."""
    parts, missing = [], [wanted]
    for box in held:
        gaps, missing = missing, []
        for gap in gaps:
            if (part := overlap(gap, box)) is None:
                missing.append(gap)
            else:
                parts.append((part, box))
                missing += _without(gap, part)
    if missing:
        index = ", ".join(f"{span.start}:{span.stop}" for span in missing[0])
        raise _mismatch(path, f"target {place} needs the part [{index}], but no source holds it")
    return parts


def _without(box: Box, part: Box) -> list[Box]:
    """Disjoint boxes that make up the rest of `box`."""
    return [
        (*part[:axis], rest, *box[axis + 1 :])
        for axis, (outer, inner) in enumerate(zip(box, part, strict=True))
        for rest in (range(outer.start, inner.start), range(inner.stop, outer.stop))
        if rest
    ]
