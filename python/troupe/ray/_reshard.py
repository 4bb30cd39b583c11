"""Moving an array that is split over one group of actors to another split over another group.

All members first learn every shard's shape, so they make the same plan, or raise the same error.
Then each source sends each target the piece in which their shards overlap, straight into place.
"""

import asyncio
import itertools
import operator
import pickle
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy
from ray.actor import ActorHandle

from troupe._arrays import Kind, allocate, convert, expose, kind_of, snapshot
from troupe._core import Communicator, Request
from troupe._errors import Error, MismatchError, PeerLostError
from troupe._timeouts import check_join_timeout, check_timeout
from troupe.ray._sides import checked_side, connect
from troupe.ray._world import World, communicator_of, leave_world

_ARGUMENT_BYTES = 2048

_Box = list[range]  # A part of the whole array: its indices along each axis.


class _ArrayMetadata(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    kind: int
    is_on_device: bool

    def __str__(self) -> str:
        return f"{self.dtype} array of shape {self.shape}"


class _MoveArguments(NamedTuple):
    """What a member tells the others about its arguments."""

    shard: _ArrayMetadata | None = None
    out: _ArrayMetadata | None = None
    complaint: str | None = None


def _metadata_of(x: Any, noun: str) -> _ArrayMetadata:
    if not isinstance(x, numpy.ndarray) and kind_of(x) == Kind.numpy:
        raise TypeError(f"{noun} is {x!r:.100}, but must be an array")
    kind, exposed, _ = expose(x, noun == "out")
    if isinstance(exposed, numpy.ndarray):
        if exposed.dtype.kind in "OSUMm" or exposed.dtype.names or not exposed.dtype.isnative:
            raise TypeError(f"{noun} has dtype {exposed.dtype}, but must hold numbers")
        if noun == "out" and not exposed.flags.writeable:
            raise TypeError("out is read-only; leave out= off to get a new array")
    is_on_device = x.is_cuda if kind == Kind.torch else not isinstance(exposed, numpy.ndarray)
    dtype = str(getattr(x.dtype, "name", x.dtype)).removeprefix("torch.")
    return _ArrayMetadata(dtype, tuple(x.shape), int(kind), is_on_device)


def _cut(shape: Sequence[int], axis: int, lengths: Sequence[int]) -> list[_Box]:
    edges = [0, *itertools.accumulate(lengths)]
    whole = [range(length) for length in shape]
    return [[*whole[:axis], range(*ends), *whole[axis + 1 :]] for ends in itertools.pairwise(edges)]


def _overlap(own: _Box, other: _Box) -> tuple[slice, ...] | None:
    """As an index into the shard that covers `own`."""
    index = tuple(
        slice(max(mine.start, theirs.start) - mine.start, min(mine.stop, theirs.stop) - mine.start)
        for mine, theirs in zip(own, other, strict=True)
    )
    return index if all(part.start < part.stop for part in index) else None


class Resharding:
    """A plan for moving a split array from sources to targets, as returned by `reshard`.

    Pass it to the actors' methods. It can be used many times, with any shapes.
    """

    def __init__(
        self,
        world: World,
        source_count: int,
        target_ranks: list[int],
        axes: tuple[int, int],
        sizes: list[int] | None,
    ) -> None:
        self._world: World | None = world
        self._token = world.token
        self._source_count = source_count
        self._target_ranks = target_ranks
        self._axes = axes
        self._sizes = sizes

    def __getstate__(self) -> dict[str, Any]:
        # An actor that kept the handle would otherwise keep itself and the others alive.
        return self.__dict__ | {"_world": None}

    def __repr__(self) -> str:
        counts = f"{self._source_count} to {len(self._target_ranks)}"
        return f"<troupe.ray.Resharding from {counts} actors>"

    def move(
        self,
        shard: Any = None,
        *,
        kind: str | None = None,
        out: Any = None,
        timeout: float | None = None,
    ) -> Any:
        """Moves one array. Every source and every target must call it.

        Args:
            shard: In a source, its part of the array.
            kind: In a target, the result's framework, such as "torch" or "jax". By default it is
                that of the first source's shard.
            out: In a target, an array to fill and return in place of a new one.
            timeout: Seconds that the other members have to call it too, or None for no limit.

        Returns:
            In a target, its part of the array. Elsewhere, None.

        Raises:
            troupe.MismatchError: The shards, `out` or `sizes` do not fit together, or another
                member has passed a bad argument. The plan stays usable.
            ValueError: An argument was passed that is only for the other side.
            troupe.TimeoutError: A member did not call it within `timeout`.
            troupe.PeerLostError: A member has died.
            troupe.Error: This process is not a member, or the plan has been closed.
        """
        communicator = communicator_of(self._token)
        try:
            check_timeout("move", timeout)
        except (TypeError, ValueError) as error:
            if communicator is not None:
                communicator._refuse(error)
            raise
        if communicator is None:
            raise Error(
                "move: this process is no source or target of the resharding, or that is closed"
            )
        all_arguments = self._allgather_arguments(communicator, shard, kind, out, timeout)
        first, sources, targets = self._plan(all_arguments)
        try:
            wanted = first._replace(kind=Kind[kind]) if kind else first
            result = self._exchange(communicator, shard, out, wanted, sources, targets)
        except BaseException:
            leave_world(self._token, 0)  # The others would wait for ever for our pieces.
            raise
        # An exit would fail the pieces that are on their way, so nobody returns before all are in.
        try:
            communicator.barrier()
        except PeerLostError:
            if result is None:  # A target has its own pieces, but a source cannot tell.
                raise
        return result

    async def move_async(
        self,
        shard: Any = None,
        *,
        kind: str | None = None,
        out: Any = None,
        timeout: float | None = None,
    ) -> Any:
        """The `async` form of `move`. It runs in a thread, which goes on if this is cancelled."""
        return await asyncio.to_thread(self.move, shard, kind=kind, out=out, timeout=timeout)

    def close(self, timeout: float = 10) -> None:
        """Frees the connections in every member. Call it in the process that made the plan.

        Args:
            timeout: Seconds that the members wait for one that is busy, as in `World.close`.

        Raises:
            troupe.Error: This is a copy of the plan that was passed to another process.
        """
        if self._world is None:
            raise Error("close: a resharding is closed where it was made, not through a copy")
        self._world.close(timeout)

    def __enter__(self) -> "Resharding":
        """Begins a `with` block whose end calls `close`.

        Returns:
            This plan.
        """
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _name_of(self, rank: int) -> str:
        is_source = rank < self._source_count
        return f"source {rank}" if is_source else f"target {self._target_ranks.index(rank)}"

    def _describe_arguments(
        self, rank: int, shard: Any, kind: str | None, out: Any
    ) -> _MoveArguments:
        is_source = rank < self._source_count
        if shard is not None and not is_source:
            raise ValueError("a shard was passed, but this actor is no source; leave it off")
        if (kind is not None or out is not None) and rank not in self._target_ranks:
            raise ValueError("kind or out was passed, but this actor is no target; leave them off")
        if kind is not None and kind not in Kind.__members__:
            raise ValueError(f"kind is {kind!r:.100}, but must be one of {list(Kind.__members__)}")
        return _MoveArguments(
            _metadata_of(shard, "shard") if is_source else None,
            None if out is None else _metadata_of(out, "out"),
        )

    def _allgather_arguments(
        self,
        communicator: Communicator,
        shard: Any,
        kind: str | None,
        out: Any,
        timeout: float | None,
    ) -> list[_MoveArguments]:
        refusal: Exception | None = None
        try:
            own = self._describe_arguments(communicator.rank, shard, kind, out)
        except Exception as error:  # Any, or the others would wait for ever.
            refusal, own = error, _MoveArguments(complaint=str(error)[: _ARGUMENT_BYTES // 8])
        padded = numpy.frombuffer(pickle.dumps(own).ljust(_ARGUMENT_BYTES), numpy.uint8)
        rows = communicator.allgather(padded, timeout=timeout)
        if isinstance(refusal, TypeError | ValueError):
            raise type(refusal)(f"move: {refusal}") from None
        if refusal:
            raise refusal
        all_arguments: list[_MoveArguments] = [pickle.loads(row.tobytes()) for row in rows]
        for rank, arguments in enumerate(all_arguments):
            if arguments.complaint:
                raise MismatchError(f"move: in {self._name_of(rank)}, {arguments.complaint}")
        return all_arguments

    def _plan(
        self, all_arguments: list[_MoveArguments]
    ) -> tuple[_ArrayMetadata, list[_Box], list[_Box]]:
        """Returns the first shard's metadata, and the box that each source and target covers."""
        shards = [arguments.shard for arguments in all_arguments if arguments.shard]
        first = shards[0]
        for noun, axis in zip(("source_axis", "target_axis"), self._axes, strict=True):
            if not -len(first.shape) <= axis < len(first.shape):
                raise MismatchError(f"move: {noun} is {axis}, but source 0 has a {first}")
        source_axis, target_axis = (axis % len(first.shape) for axis in self._axes)

        def common_part(metadata: _ArrayMetadata) -> object:
            others = metadata.shape[:source_axis] + metadata.shape[source_axis + 1 :]
            return metadata.dtype, len(metadata.shape), others

        for place, shard in enumerate(shards):
            if common_part(shard) != common_part(first):
                raise MismatchError(
                    f"move: source 0 has a {first} and source {place} a {shard}, but they may "
                    f"differ only along axis {source_axis}"
                )
        lengths = [shard.shape[source_axis] for shard in shards]
        whole = list(first.shape)
        whole[source_axis] = sum(lengths)
        targets = _cut(whole, target_axis, self._target_lengths(whole[target_axis]))
        for place, (rank, box) in enumerate(zip(self._target_ranks, targets, strict=True)):
            due = first._replace(shape=tuple(map(len, box)))
            if (out := all_arguments[rank].out) and (out.dtype, out.shape) != (
                due.dtype,
                due.shape,
            ):
                raise MismatchError(f"move: in target {place}, out is a {out}, but must be a {due}")
        return first, _cut(whole, source_axis, lengths), targets

    def _target_lengths(self, total: int) -> list[int]:
        if self._sizes is None:
            least, longer = divmod(total, len(self._target_ranks))
            return [least + (place < longer) for place in range(len(self._target_ranks))]
        if sum(self._sizes) != total:
            raise MismatchError(
                f"move: sizes add up to {sum(self._sizes)}, but the array's length along "
                f"target_axis is {total}"
            )
        return self._sizes

    def _exchange(
        self,
        communicator: Communicator,
        shard: Any,
        out: Any,
        wanted: _ArrayMetadata,
        sources: list[_Box],
        targets: list[_Box],
    ) -> Any:
        requests: list[Request[Any]] = []
        result = out
        if out is not None and shard is not None:
            shard = snapshot(shard, kind_of(shard))  # The two may overlap.
        if communicator.rank in self._target_ranks:
            own = targets[self._target_ranks.index(communicator.rank)]
            if out is None:
                # A slice of an immutable array is a copy, so that is put together on the host.
                on_device = wanted.is_on_device and wanted.kind in (Kind.torch, Kind.cupy)
                result = allocate(wanted.kind, wanted.dtype, list(map(len, own)), on_device, None)
            for rank, box in enumerate(sources):
                if index := _overlap(own, box):
                    requests.append(communicator.irecv(rank, out=result[index]))
        if communicator.rank < self._source_count:
            exposed = expose(shard, False)[1]
            sliceable = exposed if isinstance(exposed, numpy.ndarray) else shard
            for rank, box in zip(self._target_ranks, targets, strict=True):
                if index := _overlap(sources[communicator.rank], box):
                    requests.append(communicator.isend(sliceable[index], rank))
        for request in requests:
            request.wait()
        return result if result is out else convert(result, wanted.kind)


def _whole_number(noun: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"reshard: {noun} is {value!r}, but must be an integer") from None


def reshard(
    sources: Iterable["ActorHandle[Any]"],
    targets: Iterable["ActorHandle[Any]"],
    *,
    source_axis: int = 0,
    target_axis: int = 0,
    sizes: Iterable[int] | None = None,
    timeout: float = 60,
) -> Resharding:
    """Prepares to move arrays that are split over some actors to a split over others.

    Args:
        sources: The actors whose shards, in order, make up the array.
        targets: The actors that get the new shards. An actor may be on both sides.
        source_axis: The axis along which the sources split the array.
        target_axis: The axis along which the targets split it.
        sizes: Each target's length along `target_axis`. By default they are the lengths that
            `numpy.array_split` gives.
        timeout: Seconds that the actors have to join.

    Returns:
        The plan, to pass to the actors' methods.

    Raises:
        ValueError: A side is empty or lists an actor twice, or `sizes` does not have a length of 0
            or more for each target.
        troupe.TimeoutError: An actor was still busy or restarting after `timeout`.
        troupe.PeerLostError: An actor has died.
    """
    senders = checked_side("reshard", "sources", sources)
    receivers = checked_side("reshard", "targets", targets)
    check_join_timeout("reshard", timeout)
    axes = _whole_number("source_axis", source_axis), _whole_number("target_axis", target_axis)
    lengths = None if sizes is None else [_whole_number("a size", size) for size in sizes]
    if lengths is not None and (len(lengths) != len(receivers) or min(lengths) < 0):
        raise ValueError(
            f"reshard: sizes is {lengths}, but must have a length of 0 or more for each of the "
            f"{len(receivers)} targets"
        )
    world, ranks = connect("reshard", senders, receivers, timeout)
    return Resharding(world, len(senders), ranks, axes, lengths)
