"""The links in which an actor's direct transfers run, one for each actor that it meets.

A link is a communicator of two. An actor's links share one partial world, in which it has a random
rank, since nobody knows beforehand which actors will meet.

A transfer that fails or is aborted disconnects its link. The other side may learn of that only in a
later transfer, so one that fails in an old link is tried once more, in a new one. Two actors can
connect only once in a world, so they then retire theirs, which close with their last links.
"""

import collections
import contextlib
import dataclasses
import itertools
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from troupe._core import Communicator
from troupe._errors import Error, TimeoutError
from troupe._worlds import Membership
from troupe.ray._rendezvous import Watch, connect, exchange
from troupe.ray._restarts import is_restarting

_Result = TypeVar("_Result")

_WORLD_SIZE = 2**31 - 1
_MOST_LINKS_IN_A_WORLD = 1024  # A world remembers even the members that it has lost.
_MOST_ABORTS = 100_000  # One that comes after its transfer has ended is never claimed.
_CHECK_INTERVAL = 0.5


@dataclasses.dataclass
class _World:
    membership: Membership
    rank: int
    use_count: int = 0  # Links that are open, or being formed.
    link_count: int = 0  # All that it has ever had.


class _Link(NamedTuple):
    pair: Communicator
    world: _World
    other_rank: int
    other_card: str


class _RestartingError(Error):
    """The other actor has yet to come back."""


class Links:
    """Ray runs an actor's transfers one at a time, and aborts them from another thread."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._lock = threading.Lock()
        self._world: _World | None = None  # For new links.
        self._idle: dict[str, _Link] = {}  # By the other actor.
        self._busy: dict[str, _Link] = {}  # By the transfer.
        self._aborted: collections.OrderedDict[str, None] = collections.OrderedDict()
        self._postponed: dict[str, threading.Thread] = {}  # The last, by the other actor.

    def run(
        self, transfer: str, own: str, other: str, work: Callable[[Communicator], _Result]
    ) -> _Result:
        """Raises if the other actor is restarting, as it has then lost what it was to send."""
        if earlier := self._postponed.pop(other, None):
            earlier.join()
        return self._run(transfer, own, other, work, awaits_restart=False)

    def run_or_postpone(
        self, transfer: str, own: str, other: str, work: Callable[[Communicator], object]
    ) -> None:
        """Work for an actor that is restarting waits in a thread, and so holds up no other's."""
        earlier = self._postponed.pop(other, None)
        if not (earlier and earlier.is_alive()):
            with contextlib.suppress(_RestartingError):
                self._run(transfer, own, other, work, awaits_restart=False)
                return

        def run_in_turn() -> None:
            if earlier:
                earlier.join()
            with contextlib.suppress(Error):  # The receiver fails too, and its method raises.
                self._run(transfer, own, other, work, awaits_restart=True)

        self._postponed[other] = threading.Thread(target=run_in_turn, daemon=True)
        self._postponed[other].start()

    def _run(
        self,
        transfer: str,
        own: str,
        other: str,
        work: Callable[[Communicator], _Result],
        awaits_restart: bool,
    ) -> _Result:
        self._check(transfer)
        with self._lock:
            old = self._idle.pop(other, None)
        if old:
            try:
                return self._use(old, transfer, other, work)
            except TimeoutError:
                raise
            except Error:
                self._check(transfer)
        return self._use(self._form(transfer, own, other, awaits_restart), transfer, other, work)

    def abort(self, transfer: str) -> None:
        with self._lock:
            self._aborted[transfer] = None
            if len(self._aborted) > _MOST_ABORTS:
                self._aborted.popitem(last=False)
            link = self._busy.pop(transfer, None)
        if link:
            self._close(link)

    def _check(self, transfer: str) -> None:
        if transfer in self._aborted:
            raise Error(
                'tensor_transport="troupe": Ray has aborted the transfer, because the other actor '
                "has died or failed, or time has run out; return the arrays anew, and try again"
            )

    def _form(self, transfer: str, own: str, other: str, awaits_restart: bool) -> _Link:
        deadline = time.monotonic() + self._timeout
        next_check = time.monotonic() + _CHECK_INTERVAL

        def watch(_awaited: Sequence[int]) -> None:
            nonlocal next_check
            self._check(transfer)
            if not awaits_restart and time.monotonic() > next_check:
                next_check = time.monotonic() + _CHECK_INTERVAL
                if is_restarting(other):
                    raise _RestartingError(
                        f'tensor_transport="troupe": actor {other} is restarting, and has lost '
                        "its arrays; return them anew, and try again"
                    )
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f'tensor_transport="troupe": actor {other} has not begun the transfer within '
                    f"{self._timeout:g} s. It cannot while it runs a compiled graph"
                )

        self._drop_the_failed()
        turns, link = itertools.count(), None
        with contextlib.ExitStack() as tried:
            while link is None:
                # Each is kept meanwhile, since closing the last world would close the network.
                tried.callback(self._release, world := self._take_world())
                place = f"transfer/{transfer}/{next(turns)}"
                link = self._connect(world, place, int(own > other), other, watch)
        return link

    def _connect(
        self, world: _World, place: str, side: int, other: str, watch: Watch
    ) -> _Link | None:
        """None if both actors must try again, as one has a new world or a new card."""
        membership = world.membership
        entries = exchange(
            f"{place}/cards", side, 2, watch, card=membership.card, world_rank=world.rank
        )
        rank, card = entries[1 - side]["world_rank"], entries[1 - side]["card"]
        agrees = rank != world.rank and membership.can_connect(rank, card)
        if not agrees:
            self._retire(world)
        try:
            answers = exchange(f"{place}/answers", side, 2, watch, agrees=agrees)
            if not all(answer["agrees"] for answer in answers):
                return None
            pair = connect(membership, f"the link to actor {other}", _WORLD_SIZE, entries)
        except BaseException:
            # The other may have connected and sent, and a later link must not receive that.
            self._retire(world)
            raise
        if pair is None:
            return None
        with self._lock:
            world.use_count += 1
            world.link_count += 1
        return _Link(pair, world, rank, card)

    def _take_world(self) -> _World:
        with self._lock:
            if self._world is None or self._world.link_count >= _MOST_LINKS_IN_A_WORLD:
                membership = Membership("direct transfers", is_private=True)
                self._world = _World(membership, secrets.randbelow(_WORLD_SIZE))
            self._world.use_count += 1
            return self._world

    def _retire(self, world: _World) -> None:
        with self._lock:
            if self._world is world:
                self._world = None

    def _release(self, world: _World) -> None:
        with self._lock:
            world.use_count -= 1
            if world.use_count > 0:
                return
            if self._world is world:
                self._world = None
        world.membership.leave(0)

    def _close(self, link: _Link) -> None:
        link.world.membership.disconnect(link.other_rank, "a transfer has failed or been aborted")
        self._release(link.world)

    def _drop_the_failed(self) -> None:
        for other, link in list(self._idle.items()):
            if link.world.membership.can_connect(link.other_rank, link.other_card):
                continue
            with self._lock:  # A postponed transfer may have taken it.
                if self._idle.get(other) is not link:
                    continue
                del self._idle[other]
            self._close(link)

    def _use(
        self, link: _Link, transfer: str, other: str, work: Callable[[Communicator], _Result]
    ) -> _Result:
        has_succeeded = False
        with self._lock:
            self._busy[transfer] = link
        try:
            self._check(transfer)
            result = work(link.pair)
            has_succeeded = True
            return result
        finally:
            with self._lock:
                is_open = self._busy.pop(transfer, None) is not None
            if is_open and has_succeeded:
                self._idle[other] = link
            elif is_open:
                self._close(link)
