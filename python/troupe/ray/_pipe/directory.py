"""The driver's record of a pipe's members, and how it connects the first and adds more.

The members may be blocked in the pipe, or otherwise busy, so an addition reaches them through their
mailboxes. One whose mailbox has closed has finished or died, and is forgotten. member.py has the
steps of an addition.
"""

import contextlib
import itertools
import threading
import time
from collections.abc import Callable
from operator import methodcaller
from typing import Any, NamedTuple

import ray
from ray.actor import ActorHandle

from troupe._cards import hand_round
from troupe._errors import Error, PeerLostError, TimeoutError
from troupe.ray._actors import LONGEST_TIMEOUT, call_in
from troupe.ray._mailbox import Address, Closed, Late, call_all, start_calls
from troupe.ray._pipe.fan_out import PipeFailure
from troupe.ray._pipe.layout import Layout, Place, Roster, Terms
from troupe.ray._pipe.member import Member, Readiness, call_member, fail_member
from troupe.ray._sides import Words, connect
from troupe.ray._wording import reworded

# The last step cannot be undone, so it has a time of its own, however little the others have left.
_TIME_TO_CONCLUDE = 60.0
_WORDS = Words("the pipe", "producer", "consumer")

Actors = list["ActorHandle[Any]"]


class _Entry(NamedTuple):
    actor: "ActorHandle[Any]"
    address: Address
    place: Place

    def __str__(self) -> str:
        return str(self.actor) if self.place == Place() else f"{self.place.name} ({self.actor})"


class _Deadline:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._moment = time.monotonic() + timeout

    def left(self) -> float:
        return min(max(self._moment - time.monotonic(), 0), LONGEST_TIMEOUT)


class _MemberLostError(Exception):
    """A member has died since it gave its card, so the addition must begin again."""


def _places(producers: Actors, consumers: Actors, before: Roster) -> dict[Any, Place]:
    """By the actor's id."""
    sides = [
        {actor._actor_id: index for index, actor in enumerate(side, first)}
        for side, first in ((producers, before.producer_count), (consumers, before.consumer_count))
    ]
    return {each: Place(*(side.get(each) for side in sides)) for each in sides[0] | sides[1]}


def _layout(places: list[Place], before: Roster, is_pairwise: bool) -> Layout:
    """Of a world whose ranks have those places."""
    return Layout(
        {each.producer: rank for rank, each in enumerate(places) if each.producer is not None},
        {each.consumer: rank for rank, each in enumerate(places) if each.consumer is not None},
        before.producer_count,
        before.consumer_count,
        is_pairwise,
    )


class Directory:
    def __init__(self, token: str, terms: Terms, roster: Roster) -> None:
        self.roster = roster
        self._token = token
        self._terms = terms
        self._entries: dict[Any, _Entry] = {}  # By the actor's id.
        self._attempts = itertools.count()
        self._lock = threading.Lock()
        self._failure: PipeFailure | None = None

    def open(self, producers: Actors, consumers: Actors, timeout: float) -> None:
        """Connects the first members."""
        actors = {actor._actor_id: actor for actor in [*producers, *consumers]}
        nobody = Roster(0, 0, ())
        places = _places(producers, consumers, nobody)
        layout = _layout(list(places.values()), nobody, self._terms.survives_loss)
        with contextlib.ExitStack() as undoing:
            world, _ = connect("pipe", producers, consumers, timeout, _WORDS)
            undoing.callback(world.close, 0)
            calls = [
                actors[each].__ray_call__.remote(
                    *self._for_member(methodcaller("open", world.token, layout, place))
                )
                for each, place in places.items()
            ]
            names = {each: f"{place.name} ({actors[each]})" for each, place in places.items()}
            addresses = _results("pipe", names, calls, _Deadline(timeout))
            undoing.pop_all()
        for (each, place), address in zip(places.items(), addresses, strict=True):
            self._entries[each] = _Entry(actors[each], address, place)

    def abort(self, failure: PipeFailure) -> None:
        self._failure = self._failure or failure
        for entry in list(self._entries.values()):
            entry.actor.__ray_call__.remote(fail_member, self._token, failure)

    def add(self, producers: Actors, consumers: Actors, timeout: float) -> None:
        with self._lock:
            if self._failure:
                raise self._failure.error("add")
            deadline = _Deadline(timeout)
            for attempt in self._attempts:
                try:
                    return self._try_to_add(attempt, producers, consumers, deadline)
                except _MemberLostError:
                    continue
                except BaseException:
                    self._cancel(attempt, [*producers, *consumers])
                    raise

    def _for_member(self, call: Callable[[Member], object]) -> tuple[Any, ...]:
        return call_member, self._token, self._terms, self.roster, call

    def _try_to_add(
        self, attempt: int, producers: Actors, consumers: Actors, deadline: _Deadline
    ) -> None:
        prepare = methodcaller("prepare", attempt, deadline.left() + _TIME_TO_CONCLUDE)
        # The members come first, so that the stream cannot end while a new actor is starting.
        entries, cards = self._prepare_members(prepare, deadline)
        self._check(entries, producers, consumers)
        actors = {actor._actor_id: actor for actor in [*producers, *consumers]}
        outsiders = [actor for each, actor in actors.items() if each not in entries]
        calls = [call_in(actor, *self._for_member(prepare)) for actor in outsiders]
        places = _places(producers, consumers, self.roster)
        names = {
            each._actor_id: f"the new {places[each._actor_id].name} ({each})" for each in outsiders
        }
        for actor, ready in zip(outsiders, _results("add", names, calls, deadline), strict=True):
            entries[actor._actor_id] = _Entry(actor, ready.address, Place())
            cards[actor._actor_id] = ready.card
        for each, new in places.items():
            sides = zip(entries[each].place, new, strict=True)
            place = Place(*(old if index is None else index for old, index in sides))
            entries[each] = entries[each]._replace(place=place)

        connecting = {
            each: entry
            for each, entry in entries.items()
            if (consumers and entry.place.producer is not None)
            or (producers and entry.place.consumer is not None)
            or each in actors
        }
        self._join(attempt, [*connecting.values()], [cards[each] for each in connecting], deadline)

        layout = _layout([entry.place for entry in connecting.values()], self.roster, True)
        present = [entry.place for entry in entries.values()]
        self.roster = self.roster.extended(len(producers), len(consumers), present)
        self._entries = entries
        commits = {
            entry: methodcaller("commit", attempt, self.roster, layout, entry.place)
            for entry in entries.values()
        }
        # One that has died by now is a loss like any later one.
        _ask(commits, _Deadline(_TIME_TO_CONCLUDE))
        if self._failure:  # Another thread's `abort` may have missed the new members.
            self.abort(self._failure)

    def _prepare_members(
        self, prepare: Callable[[Member], object], deadline: _Deadline
    ) -> tuple[dict[Any, _Entry], dict[Any, str]]:
        """Those that answer, each with only the ends that it has held, and their cards."""
        entries, cards = {}, {}
        ready: Readiness
        for entry, ready in _ask(dict.fromkeys(self._entries.values(), prepare), deadline).items():
            place = Place(
                entry.place.producer if ready.is_producing else None,
                entry.place.consumer if ready.is_consuming else None,
            )
            entries[entry.actor._actor_id] = _Entry(entry.actor, ready.address, place)
            cards[entry.actor._actor_id] = ready.card
        return entries, cards

    def _check(self, entries: dict[Any, _Entry], producers: Actors, consumers: Actors) -> None:
        old_producers = {each for each, e in entries.items() if e.place.producer is not None}
        old_consumers = {each for each, e in entries.items() if e.place.consumer is not None}
        if not (old_producers or (old_consumers and self._terms.survives_loss)):
            raise Error("add: the stream has ended, or the pipe has failed; make a new pipe")
        for noun, old, new in [
            ("producers", old_producers, producers),
            ("consumers", old_consumers, consumers),
        ]:
            if not (old or new):
                raise Error(f"add: the pipe has no {noun} left; add some in the same call")
            for index, actor in enumerate(new):
                if actor._actor_id in old:
                    raise ValueError(f"add: {noun}[{index}] is one of the pipe's {noun} already")

    def _join(
        self, attempt: int, entries: list[_Entry], cards: list[str], deadline: _Deadline
    ) -> None:
        def join_all(cards: list[str]) -> list[str]:
            answers = _ask(dict.fromkeys(entries, methodcaller("join", attempt, cards)), deadline)
            if len(answers) < len(entries):
                raise _MemberLostError
            return [answers[entry] for entry in entries]

        hand_round(cards, join_all, "add", "actors")

    def _cancel(self, attempt: int, newcomers: Actors) -> None:
        cancel = methodcaller("cancel", attempt)
        start_calls({entry.address: cancel for entry in self._entries.values()}, _TIME_TO_CONCLUDE)
        for actor in newcomers:
            actor.__ray_call__.remote(*self._for_member(cancel))


def _ask(calls: dict[_Entry, Any], deadline: _Deadline) -> dict[_Entry, Any]:
    """The answers of those whose mailboxes are open."""
    answers = call_all({entry.address: call for entry, call in calls.items()}, deadline.left())
    for entry in calls:
        if isinstance(answer := answers[entry.address], Late):
            raise TimeoutError(
                f"add: {entry} did not answer within {deadline.timeout:g} s. A member cannot "
                "while it is stopped or holds the GIL, or while no task can start on its node"
            )
        if isinstance(answer, Exception):
            reason = reworded(answer, _WORDS.whole, lambda rank: str(list(calls)[rank]))
            raise Error(f"add: in {entry}, {reason}") from answer
    return {e: answers[e.address] for e in calls if not isinstance(answers[e.address], Closed)}


def _results(call: str, names: dict[Any, str], calls: list[Any], deadline: _Deadline) -> list[Any]:
    """Of a Ray call to each actor. `names` is by the actors' ids."""
    try:
        return list(ray.get(calls, timeout=deadline.left()))
    except ray.exceptions.RayTaskError as error:
        reason = reworded(error.cause, _WORDS.whole, list(names.values()).__getitem__)
        kind = PeerLostError if isinstance(error.cause, PeerLostError) else Error
        raise kind(f"{call}: {reason}") from error
    except ray.exceptions.RayActorError as error:
        dead = (name for each, name in names.items() if each.hex() == error.actor_id)
        name = next(dead, "one of the actors")
        raise PeerLostError(f"{call}: {name} has died; replace it") from error
    except ray.exceptions.GetTimeoutError as error:
        _, late = ray.wait(calls, num_returns=len(calls), timeout=0)
        absent = [name for name, each in zip(names.values(), calls, strict=True) if each in late]
        raise TimeoutError(
            f"{call}: {', '.join(absent) or 'an actor'} did not join within {deadline.timeout:g} "
            "s. An actor cannot while it is busy in a method, restarting, or waiting for resources"
        ) from error
