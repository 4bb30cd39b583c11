"""Forming and reforming a world of actors that are already running.

The driver collects a card from each and hands the list to all, so nothing listens for a rendezvous.
A reform is a two-phase commit. Its members first join a new world beside the old one, which can be
undone. Only when all have done so do they give it the name, and leave the old.
"""

import contextlib
import functools
import sys
import time
import uuid
from collections.abc import Callable, Iterable
from typing import Any

import ray
from ray.actor import ActorHandle

from troupe._cards import hand_round
from troupe._core import Communicator, refuse_other_mpi
from troupe._errors import Error, TimeoutError, peer_lost
from troupe._timeouts import check_join_timeout
from troupe._worlds import DEFAULT, Membership
from troupe.ray._actors import LONGEST_TIMEOUT, call_in, checked_actors
from troupe.ray._other_mpi import check_results
from troupe.ray._status import report_on

_TIME_TO_ANSWER = 2.0  # For an actor to act on `close`, once its wait for the others is over.
_TIME_BETWEEN_LOOKS = 0.1  # At the answers that have come, while others have not.
_TIME_TO_LEAVE = 0.5  # For one that a reform has left out, which may be busy or on a silent host.

# In an actor, by the token of each attempt to form a world. A call that was queued behind a busy
# method may run long after its attempt has been given up, when the name is in use again.
_memberships: dict[str, Membership] = {}
# Those of them in which MPI code should find several ranks.
_tokens_for_mpi: set[str] = set()


class _RestartedError(Exception):
    """A member has restarted since it gave its card, which is therefore useless."""


def _is_in_world_for_mpi() -> bool:
    return bool(_tokens_for_mpi)


def _begin(
    _actor: object, token: str, name: str, is_private: bool, old_token: str | None
) -> tuple[str, str]:
    predecessor = _memberships.get(old_token) if old_token else None
    membership = _memberships[token] = Membership(name, is_private, predecessor)
    return membership.card, ray.get_runtime_context().get_node_id()


def _join(
    _actor: object, token: str, is_private: bool, is_reform: bool, cards: list[str]
) -> str | None:
    if (membership := _memberships.get(token)) is None:
        raise _RestartedError
    if not is_private and len(cards) > 1:
        refuse_other_mpi("joining a world")
        _tokens_for_mpi.add(token)
        check_results(_is_in_world_for_mpi)
    if not (membership.prepare(cards) if is_reform else membership.join(cards)):
        return membership.card
    membership.make_connections()
    return None


def _commit(_actor: object, token: str, old_token: str) -> None:
    if membership := _memberships.get(token):  # Unless it has restarted, and so is lost.
        membership.commit()
        _forget(old_token)


def _abandon(_actor: object, token: str, reason: str) -> None:
    if membership := _forget(token):
        membership.abandon(reason)


def _forget(token: str) -> Membership | None:
    _tokens_for_mpi.discard(token)
    return _memberships.pop(token, None)


def _leave(_actor: object, token: str, timeout: float) -> None:
    leave_world(token, timeout)


def leave_world(token: str, timeout: float) -> None:
    """Does nothing unless this process is in the world that has that token."""
    if membership := _forget(token):
        membership.leave(timeout)


def communicator_of(token: str) -> Communicator | None:
    """None unless this process is in the world that has that token."""
    return _memberships[token].communicator if token in _memberships else None


def _wait_for(calls: list[Any], seconds: float) -> None:
    if calls:
        ray.wait(calls, num_returns=len(calls), timeout=min(seconds, LONGEST_TIMEOUT))


def _checked_members(call: str, actors: Iterable[Any], timeout: float) -> list["ActorHandle[Any]"]:
    check_join_timeout(call, timeout)
    members = checked_actors(call, actors, must_differ=True)
    if not members:
        raise ValueError(f"{call}: there are no actors, but a world needs at least one")
    return members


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
        self._is_closed = False

    @property
    def size(self) -> int:
        """The number of ranks."""
        return len(self.actors)

    def reform(self, actors: Iterable["ActorHandle[Any]"], timeout: float = 60) -> None:
        """Gives the world new members under the same name. Call it between the actors' methods.

        In the members, `troupe.world` gives the new communicator from then on, and calls on the old
        one raise `troupe.Error`. Actors that stay keep their connections to each other. If it
        raises, the world is as it was, and can be reformed again.

        Args:
            actors: Handles of distinct actors: any of the present members, in any order, and any
                others. A member that Ray has restarted rejoins. `actors[i]` becomes rank i.
            timeout: Seconds that the actors have to join.

        Raises:
            TypeError: Something in `actors` is not an actor's handle.
            ValueError: There are no actors, one is listed twice, or one is in another world of this
                name.
            troupe.TimeoutError: An actor was still busy or restarting after `timeout`.
            troupe.PeerLostError: An actor has died. The error's `rank` is its place in `actors`.
            troupe.Error: The world has been closed, or a newcomer has initialised MPI too early.
        """
        if self._is_closed:
            raise Error(f"reform: {self.name!r} has been closed; call form_world to form it anew")
        new = World(_checked_members("reform", actors, timeout), self.name)
        deadline = time.monotonic() + timeout
        new._form(timeout, is_private=False, old_token=self.token)

        commits = new._start_all(_commit, old_token=self.token)
        staying = {actor._actor_id for actor in new.actors}
        reason = f'world "{self.name}" has been reformed without this actor'
        departures = [
            actor.__ray_call__.remote(_abandon, self.token, reason)
            for actor in self.actors
            if actor._actor_id not in staying
        ]
        vars(self).update(vars(new))
        # The reform has taken effect. A member that is late will commit in its turn, and one that
        # dies now is a loss like any other.
        _wait_for(commits, max(deadline - time.monotonic(), _TIME_TO_ANSWER))
        _wait_for(departures, _TIME_TO_LEAVE)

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
        self._is_closed = True
        _wait_for(self._call_all(_leave, timeout), timeout + _TIME_TO_ANSWER)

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

    def _start_all(self, function: Callable[..., Any], **arguments: Any) -> list[Any]:
        """Unlike `_call_all`, it waits for restarts."""
        # Ray's cost is for each argument, and so they go as one.
        step = functools.partial(function, token=self.token, **arguments)
        return [call_in(actor, step) for actor in self.actors]

    def _describe(self, rank: int) -> str:
        return f"rank {rank} ({self.actors[rank]})"

    def _form(self, timeout: float, is_private: bool, old_token: str | None = None) -> None:
        """With the token of a world to replace, the members have yet to commit when it returns."""
        deadline = time.monotonic() + timeout
        while True:
            with contextlib.ExitStack() as undoing, contextlib.suppress(_RestartedError):
                undoing.callback(self._call_all, _leave, 0)
                self._exchange_cards(timeout, deadline, is_private, old_token)
                undoing.pop_all()
                return
            self.token = uuid.uuid4().hex

    def _exchange_cards(
        self, timeout: float, deadline: float, is_private: bool, old_token: str | None
    ) -> None:
        is_reform = old_token is not None
        caller = "reform" if is_reform else "form_world"

        def ask_all(function: Callable[..., Any], **arguments: Any) -> list[Any]:
            calls = self._start_all(function, **arguments)
            waiting = calls
            while waiting:
                left = max(deadline - time.monotonic(), 0)
                ready, waiting = ray.wait(
                    waiting, num_returns=len(waiting), timeout=min(left, _TIME_BETWEEN_LOOKS)
                )
                if waiting:
                    self._answers_to(caller, calls, ready)  # An error need not wait for the rest.
                if waiting and left == 0:
                    late = ", ".join(self._describe(calls.index(call)) for call in waiting)
                    raise TimeoutError(
                        f"{caller}: {late} did not join {self.name!r} within {timeout:g} s. An "
                        "actor cannot while it is busy in a method, restarting, or waiting for "
                        "resources"
                    )
            return self._answers_to(caller, calls, calls)

        answers = ask_all(_begin, name=self.name, is_private=is_private, old_token=old_token)
        self._cards, self._nodes = map(list, zip(*answers, strict=True))
        hand_round(
            self._cards,
            lambda cards: ask_all(_join, is_private=is_private, is_reform=is_reform, cards=cards),
            caller,
            "actors",
        )

    def _answers_to(self, caller: str, calls: list[Any], ready: list[Any]) -> list[Any]:
        """`calls` has one for each rank, and `ready` some that have ended."""
        with contextlib.suppress(ray.exceptions.RayError):  # Which does not say whose it is.
            return list(ray.get(ready))
        return [self._answer_of(caller, calls.index(call), call) for call in ready]

    def _answer_of(self, caller: str, rank: int, call: Any) -> Any:
        try:
            return ray.get(call)
        except ray.exceptions.RayActorError as error:
            text = f"{caller}: {self._describe(rank)} has died; replace it"
            raise peer_lost(text, rank) from error
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, _RestartedError):
                raise error.cause from None
            kind = type(error.cause) if isinstance(error.cause, Error | ValueError) else Error
            raise kind(f"{caller}: in {self._describe(rank)}, {error.cause}") from error


def form_world(
    actors: Iterable["ActorHandle[Any]"], name: str = DEFAULT, timeout: float = 60
) -> World:
    """Makes running actors the ranks of a new world. Call it in the driver.

    Args:
        actors: Handles of distinct actors, of any classes. `actors[i]` becomes rank i.
        name: What their methods pass to `troupe.world` to get the communicator.
        timeout: Seconds that the actors have to join.

    Returns:
        A handle with which to reform and close the world.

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
    world = World(_checked_members("form_world", members, timeout), name)
    world._form(timeout, is_private)
    return world
