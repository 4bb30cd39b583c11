"""Forming a world of actors that are already running.

The driver collects a card from each and hands the list to all, so nothing listens for a rendezvous.
"""

import contextlib
import sys
import time
import uuid
from collections.abc import Callable, Iterable
from typing import Any

import ray
from ray.actor import ActorHandle

from troupe._core import Communicator, refuse_other_mpi
from troupe._errors import Error, TimeoutError, peer_lost
from troupe._worlds import DEFAULT, Membership
from troupe.ray._actors import LONGEST_TIMEOUT, call_in, check_join_timeout, checked_actors
from troupe.ray._other_mpi import check_results
from troupe.ray._status import report_on

_TIME_TO_ANSWER = 2.0  # For an actor to act on `close`, once its wait for the others is over.

# In an actor, by the token of each attempt to form a world. A call that was queued behind a busy
# method may run long after its attempt has been given up, when the name is in use again.
_memberships: dict[str, Membership] = {}
# Those of them in which MPI code should find several ranks.
_tokens_for_mpi: set[str] = set()


class _RestartedError(Exception):
    """A member has restarted since it gave its card, which is therefore useless."""


def _is_in_world_for_mpi() -> bool:
    return bool(_tokens_for_mpi)


def _begin(_actor: object, token: str, name: str, is_private: bool) -> tuple[str, str]:
    membership = _memberships[token] = Membership(name, is_private)
    return membership.card, ray.get_runtime_context().get_node_id()


def _join(_actor: object, token: str, is_private: bool, cards: list[str]) -> str | None:
    if (membership := _memberships.get(token)) is None:
        raise _RestartedError
    if not is_private and len(cards) > 1:
        refuse_other_mpi("joining a world")
        _tokens_for_mpi.add(token)
        check_results(_is_in_world_for_mpi)
    if not membership.join(cards):
        return membership.card
    membership.make_connections()
    return None


def _leave(_actor: object, token: str, timeout: float) -> None:
    leave_world(token, timeout)


def leave_world(token: str, timeout: float) -> None:
    """Does nothing unless this process is in the world that has that token."""
    _tokens_for_mpi.discard(token)
    if membership := _memberships.pop(token, None):
        membership.leave(timeout)


def communicator_of(token: str) -> Communicator | None:
    """None unless this process is in the world that has that token."""
    return _memberships[token].communicator if token in _memberships else None


class World:
    """The driver's handle on a world of actors, as returned by `form_world`.

    Attributes:
        actors: The members, in the order of their ranks.
        name: What the members pass to `troupe.world`.
    """

    def __init__(self, actors: list["ActorHandle[Any]"], name: str) -> None:
        self.actors = actors
        self.name = name
        self.token = uuid.uuid4().hex
        self._cards: list[str] = []
        self._nodes: list[str] = []

    @property
    def size(self) -> int:
        """The number of ranks."""
        return len(self.actors)

    def close(self, timeout: float = 10) -> None:
        """Frees the world's name and connections in every member that is still alive.

        Args:
            timeout: Seconds that the members wait for one that is busy in a method. After that, the
                busy one can still receive what they have sent, but its calls that need them fail.

        Raises:
            ValueError: `timeout` is negative.
        """
        if not timeout >= 0:
            raise ValueError(f"close: timeout is {timeout}, but must be 0 or more seconds")
        leaving = self._call_all(_leave, timeout)
        longest_wait = min(timeout + _TIME_TO_ANSWER, LONGEST_TIMEOUT)
        ray.wait(leaving, num_returns=len(leaving), timeout=longest_wait)

    def status(self) -> str:
        """Reports what each rank is waiting for, even while the actors are blocked.

        Returns:
            The report, which is also printed to standard error.
        """
        report = report_on(self._cards, self._nodes)
        print(f"troupe: {report}", file=sys.stderr, flush=True)
        return report

    def __enter__(self) -> "World":
        """Begins a `with` block whose end calls `close`.

        Returns:
            This world.
        """
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<troupe.ray.World {self.name!r} of {self.size} actors>"

    def _call_all(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [
            actor.__ray_call__.remote(function, self.token, *arguments) for actor in self.actors
        ]

    def _describe(self, rank: int) -> str:
        return f"rank {rank} ({self.actors[rank]})"

    def _form(self, timeout: float, is_private: bool) -> None:
        deadline = time.monotonic() + timeout
        while True:
            try:
                return self._exchange_cards(timeout, deadline, is_private)
            except _RestartedError:
                self._call_all(_leave, 0)
                self.token = uuid.uuid4().hex

    def _exchange_cards(self, timeout: float, deadline: float, is_private: bool) -> None:
        def ask_all(function: Callable[..., Any], *arguments: Any) -> list[Any]:
            calls = [call_in(actor, function, self.token, *arguments) for actor in self.actors]
            ranks = {call: rank for rank, call in enumerate(calls)}
            answers = [None] * self.size
            while ranks:
                left = min(max(deadline - time.monotonic(), 0), LONGEST_TIMEOUT)
                ready, _ = ray.wait(list(ranks), timeout=left)
                if not ready:
                    late = ", ".join(map(self._describe, ranks.values()))
                    raise TimeoutError(
                        f"form_world: {late} did not join {self.name!r} within {timeout:g} s. An "
                        "actor cannot while it is busy in a method, restarting, or waiting for "
                        "resources"
                    )
                rank = ranks.pop(ready[0])
                answers[rank] = self._answer_of(rank, ready[0])
            return answers

        self._cards, self._nodes = map(
            list, zip(*ask_all(_begin, self.name, is_private), strict=True)
        )
        cards = self._cards
        while any(cards):
            cards = ask_all(_join, is_private, cards)
            if any(cards) and not all(cards):
                raise Error("form_world: the actors have different values of TROUPE_NODE_SIZE")

    def _answer_of(self, rank: int, call: Any) -> Any:
        try:
            return ray.get(call)
        except ray.exceptions.RayActorError as error:
            text = f"form_world: {self._describe(rank)} has died; replace it"
            raise peer_lost(text, rank) from error
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, _RestartedError):
                raise error.cause from None
            kind = type(error.cause) if isinstance(error.cause, Error | ValueError) else Error
            raise kind(f"form_world: in {self._describe(rank)}, {error.cause}") from error


def form_world(
    actors: Iterable["ActorHandle[Any]"], name: str = DEFAULT, timeout: float = 60
) -> World:
    """Makes running actors the ranks of a new world. Call it in the driver.

    Args:
        actors: Handles of distinct actors, of any classes. `actors[i]` becomes rank i.
        name: What their methods pass to `troupe.world` to get the communicator.
        timeout: Seconds that the actors have to join.

    Returns:
        A handle with which to close the world.

    Raises:
        TypeError: Something in `actors` is not an actor's handle.
        ValueError: There are no actors, one is listed twice, or one is in a world of that name.
        troupe.TimeoutError: An actor was still busy or restarting after `timeout`.
        troupe.PeerLostError: An actor has died.
        troupe.Error: An actor has initialised MPI too early, or has initialised another MPI.
    """
    return assemble(list(actors), name, timeout, is_private=False)


def assemble(
    members: list["ActorHandle[Any]"], name: str, timeout: float, is_private: bool
) -> World:
    """Forms a world. Members find a private one only through `communicator_of(world.token)`."""
    if not isinstance(name, str):
        raise TypeError(f"form_world: name is {name!r}, but must be a string")
    check_join_timeout("form_world", timeout)
    if not members:
        raise ValueError("form_world: there are no actors, but a world needs at least one")
    world = World(checked_actors("form_world", members, must_differ=True), name)
    with contextlib.ExitStack() as undoing:
        undoing.callback(world._call_all, _leave, 0)
        world._form(timeout, is_private)
        undoing.pop_all()
    return world
