"""The calls that a program makes on a resharding."""

import asyncio
import contextlib
import functools
import io
import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import numpy
from ray.actor import ActorHandle

from troupe._arrays import Kind
from troupe._core import Communicator
from troupe._errors import Error, MismatchError, PeerLostError, shorten
from troupe._numbers import checked_integer
from troupe._timeouts import check_join_timeout, check_timeout
from troupe.ray._reshard.arguments import Argument, Description
from troupe.ray._reshard.routing import Routes, Terms, routes_of
from troupe.ray._reshard.transfer import Transfer
from troupe.ray._sides import Words, checked_side, connect
from troupe.ray._wording import reworded
from troupe.ray._world import World, communicator_of, leave_world

_WORDS = Words("the resharding", "source", "target")


class Resharding:
    """A plan for moving split tensors from sources to targets, as returned by `reshard`.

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
        lengths = None if sizes is None else tuple(sizes)
        self._terms = Terms(source_count, tuple(target_ranks), *axes, lengths)

    def __getstate__(self) -> dict[str, Any]:
        # An actor that kept the handle would otherwise keep itself and the others alive.
        return self.__dict__ | {"_world": None}

    def __repr__(self) -> str:
        counts = f"{self._terms.source_count} to {len(self._terms.target_ranks)}"
        return f"<troupe.ray.Resharding from {counts} actors>"

    def move(
        self,
        shard: Any = None,
        *,
        kind: str | None = None,
        out: Any = None,
        timeout: float | None = None,
    ) -> Any:
        """Moves a tensor, or a tree of them. Every source and every target must call it.

        A DTensor, a `troupe.Shard`, a list of Shards, or a JAX array that spans several processes
        says itself which parts of the tensor it holds. A tree is dicts, lists and tuples.

        Args:
            shard: In a source, its part of the tensor. Plain arrays are joined along
                `source_axis`, unless some source passes anything with a layout of its own. Then a
                plain array is a whole tensor.
            kind: In a target, the result's framework, such as "torch" or "jax". By default it is
                that of the first source's shard.
            out: In a target, what to fill and return in place of new arrays. A plain array has the
                shape of this target's part, or of the whole tensor. A JAX array is not changed:
                the result has a new one with its sharding.
            timeout: Seconds that the other members have to call it too, or None for no limit.

        Returns:
            In a target, its part of each tensor. Elsewhere, None.

        Raises:
            troupe.MismatchError: The shards, `out` or `sizes` do not fit together, or another
                member has passed a bad argument. Nothing is written, and the plan stays usable.
            ValueError: An argument was passed that is only for the other side.
            troupe.TimeoutError: A member did not call it within `timeout`.
            troupe.PeerLostError: A member has died.
            troupe.Error: This process is not a member, or the plan has been closed.
        """
        if (communicator := communicator_of(self._token)) is None:
            raise Error(
                "move: this process is no source or target of the resharding, or that is closed"
            )
        # Any exception is told to the others, which would otherwise wait for ever.
        refusal: Exception | None = None
        limit = None
        try:
            check_timeout("move", timeout)
            limit = timeout
            source, target = self._checked_arguments(communicator.rank, shard, kind, out)
            own = Description(
                source.leaves if source else None,
                target.leaves if target else None,
                source.structure if source and communicator.rank == 0 else None,
            )
        except Exception as error:
            refusal, own = error, _complaint_about(error)
        routes, structure = self._agree(communicator, own, refusal, limit)
        try:
            transfer = Transfer(routes, source, target, kind)
        except Exception as error:
            refusal = error
        with self._own_words():
            has_any_refused = communicator.allreduce(numpy.uint8(refusal is not None), "max")
        if has_any_refused:
            self._agree(communicator, _complaint_about(refusal), refusal, None)

        is_target = communicator.rank in self._terms.target_ranks
        with self._own_words():
            try:
                transfer.run(communicator)
            except BaseException:
                leave_world(self._token, 0)  # The others would wait for ever for our pieces.
                raise
            # An exit would fail the pieces on their way, so nobody returns before all are in.
            try:
                communicator.barrier()
            except PeerLostError:
                if not is_target:  # A target has its own pieces, but a source cannot tell.
                    raise
        return transfer.result(structure) if is_target else None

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

    def _checked_arguments(
        self, rank: int, shard: Any, kind: str | None, out: Any
    ) -> tuple[Argument | None, Argument | None]:
        is_source = rank < self._terms.source_count
        if shard is not None and not is_source:
            raise ValueError("a shard was passed, but this actor is no source; leave it off")
        if (kind is not None or out is not None) and rank not in self._terms.target_ranks:
            raise ValueError("kind or out was passed, but this actor is no target; leave them off")
        if kind is not None and kind not in Kind.__members__:
            raise ValueError(f"kind is {kind!r:.100}, but must be one of {list(Kind.__members__)}")
        return (
            Argument("shard", shard) if is_source else None,
            None if out is None else Argument("out", out),
        )

    def _agree(
        self,
        communicator: Communicator,
        own: Description,
        refusal: Exception | None,
        timeout: float | None,
    ) -> tuple[Routes, Any]:
        """Exchanges descriptions. It raises in every member if any has a complaint."""
        pickled = numpy.frombuffer(pickle.dumps(own), numpy.uint8)
        with self._own_words():
            pickles = communicator.allgather(pickled, concat=True, timeout=timeout)
        if isinstance(refusal, TypeError | ValueError):
            kind = TypeError if isinstance(refusal, TypeError) else ValueError
            raise kind(f"move: {own.complaint}") from None
        if refusal:
            raise refusal
        return _routes_from(pickles.tobytes(), communicator.rank, self._terms)

    @contextlib.contextmanager
    def _own_words(self) -> Iterator[None]:
        try:
            yield
        except (Error, MemoryError) as error:
            text = reworded(error, _WORDS.whole, self._terms.name_of)
            error.args = (f"move: {text}; close this plan, and call reshard for a new one",)
            raise


def _complaint_about(error: Exception | None) -> Description:
    if error is None:
        return Description()
    return Description(complaint=shorten(error).removeprefix("move: ") or type(error).__name__)


@functools.lru_cache(maxsize=8)  # A training loop moves the same layouts at each step.
def _routes_from(pickles: bytes, own_rank: int, terms: Terms) -> tuple[Routes, Any]:
    """With the structure of the first source's shard."""
    file = io.BytesIO(pickles)
    descriptions: list[Description] = []
    while file.tell() < len(pickles):
        descriptions.append(pickle.load(file))
    for rank, description in enumerate(descriptions):
        if description.complaint:
            raise MismatchError(f"move: in {terms.name_of(rank)}, {description.complaint}")
    return routes_of(own_rank, terms, descriptions), descriptions[0].structure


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

    The axes and `sizes` are for plain arrays. A DTensor or a `troupe.Shard` has its own layout.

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
    axes = (
        checked_integer("reshard", "source_axis", source_axis),
        checked_integer("reshard", "target_axis", target_axis),
    )
    lengths = (
        None if sizes is None else [checked_integer("reshard", "a size", size) for size in sizes]
    )
    if lengths is not None and (len(lengths) != len(receivers) or min(lengths) < 0):
        raise ValueError(
            f"reshard: sizes is {lengths}, but must have a length of 0 or more for each of the "
            f"{len(receivers)} targets"
        )
    world, ranks = connect("reshard", senders, receivers, timeout, _WORDS)
    return Resharding(world, len(senders), ranks, axes, lengths)
