"""The members of a ray.util.collective group, and the worlds that they form as they need them.

Ray makes a declared group inside each member's first call, so making one must not block. All
members form a world at the first collective. A send must wait for no third member, so all pairs
share a second, partial world, in which two members connect at their first send. Collectives do not
use that, as there each member would have to watch every other for failures.
"""

import collections
import itertools
import os
import threading
import time
import urllib.parse
from collections.abc import Sequence
from typing import Any

import ray
from ray._private import state

from troupe._core import Communicator
from troupe._errors import Error, PeerLostError, TimeoutError, peer_lost
from troupe._worlds import Membership
from troupe.ray import _rendezvous
from troupe.ray._restarts import has_restarted

_CHECK_INTERVAL = 0.5
_TIME_TO_FINISH = 10.0  # For the others to destroy the group too, so that all close together.


class GroupMembers:
    def __init__(self, name: str, rank: int, size: int, timeout: float) -> None:
        self._name, self._rank, self._size, self._timeout = name, rank, size, timeout
        self._title = f"group {name}"
        context = ray.get_runtime_context()
        # As with Ray's named actors, a name means nothing outside its namespace.
        words = ("group", context.namespace, name)
        self._place = "/".join(urllib.parse.quote(word, safe="") for word in words)
        self._own_entry: dict[str, Any] = {
            "actor": context.get_actor_id(),
            "process": os.getpid(),
            "size": size,
            "parts": [],  # The communicators that it has formed.
        }
        # By the other member of a pair, or None for everyone.
        self._communicators: dict[int | None, Communicator] = {}
        self._forming: dict[int | None, threading.Lock] = collections.defaultdict(threading.Lock)
        self._lock = threading.Lock()
        self._world_of_all: Membership | None = None
        self._world_of_pairs: Membership | None = None
        self._is_closed = False
        _rendezvous.post(self._key_of(rank), self._own_entry)

    def communicator(self, partner: int | None = None) -> Communicator:
        """The communicator of all members, or of a pair, in which the lower rank comes first."""
        return self._communicators.get(partner) or self._form(partner)

    def close(self) -> None:
        self._is_closed = True
        for partner in list(self._forming):
            with self._forming[partner]:
                self._communicators.pop(partner, None)
        with self._lock:
            memberships = self._world_of_all, self._world_of_pairs
            self._world_of_all = self._world_of_pairs = None
        for membership in memberships:
            if membership:  # Members destroy a group one by one, so this one cannot wait.
                leave = membership.leave
                threading.Thread(target=leave, args=[_TIME_TO_FINISH], daemon=True).start()
        entry = _rendezvous.read(self._key_of(self._rank))
        if entry and all(entry[key] == self._own_entry[key] for key in ("actor", "process")):
            _rendezvous.erase(self._key_of(self._rank))

    def _key_of(self, rank: int) -> str:
        return f"{self._place}/member/{rank}"

    def _form(self, partner: int | None) -> Communicator:
        ranks = range(self._size) if partner is None else sorted((self._rank, partner))
        part = "all" if partner is None else f"{ranks[0]}-{ranks[1]}"
        with self._forming[partner]:
            self._check_open()
            if partner not in self._communicators:
                place, watch = f"{self._place}/{part}", self._watch_over(ranks, part)
                self._communicators[partner] = (
                    self._join_all(place, watch)
                    if partner is None
                    else self._connect(partner, place, f"ranks {part} of {self._title}", watch)
                )
                self._own_entry["parts"].append(part)
                _rendezvous.post(self._key_of(self._rank), self._own_entry)
            return self._communicators[partner]

    def _join_all(self, place: str, watch: _rendezvous.Watch) -> Communicator:
        self._world_of_all = _rendezvous.meet(place, self._title, self._rank, self._size, watch)
        assert self._world_of_all.communicator is not None
        return self._world_of_all.communicator

    def _connect(
        self, partner: int, place: str, title: str, watch: _rendezvous.Watch
    ) -> Communicator:
        with self._lock:
            world = self._world_of_pairs or Membership(self._title, is_private=True)
            self._world_of_pairs = world
        side, turns, pair = int(self._rank > partner), itertools.count(), None
        while pair is None:
            entries = _rendezvous.exchange(
                f"{place}/call/{next(turns)}",
                side,
                2,
                watch,
                card=world.card,
                world_rank=self._rank,
            )
            pair = _rendezvous.connect(world, title, self._size, entries)
        return pair

    def _check_open(self) -> None:
        if self._is_closed:
            raise Error(f"{self._title} has been destroyed; make it again in every member")

    def _watch_over(self, ranks: Sequence[int], part: str) -> _rendezvous.Watch:
        """Returns a check that awaited members are alive. A live one may take any time."""
        began = last_check = time.monotonic()
        last_seen = dict.fromkeys(ranks, last_check)

        def watch(awaited: Sequence[int]) -> None:
            nonlocal last_check
            self._check_open()
            if (now := time.monotonic()) < last_check + _CHECK_INTERVAL * max(len(awaited) / 16, 1):
                return
            last_check = now
            declared = self._declared_entries()
            own_id = self._own_entry["actor"]
            is_overdue = now > began + self._timeout and own_id and has_restarted(own_id)
            for rank in (ranks[index] for index in awaited):
                if is_overdue:
                    self._check_not_formed(rank, part)
                entry = declared.get(rank) or _rendezvous.read(self._key_of(rank))
                is_actor = entry and entry["actor"] and entry["size"] == self._size
                if is_actor and _is_alive(entry):
                    last_seen[rank] = now
                # Unless it was declared, a dead actor may be from an earlier group of this name.
                elif rank in declared or now > last_seen[rank] + self._timeout:
                    raise self.loss_of(rank) if is_actor else self._absence_of(rank)

        return watch

    def _check_not_formed(self, rank: int, part: str) -> None:
        if (entry := _rendezvous.read(self._key_of(rank))) and part in entry["parts"]:
            raise peer_lost(
                f"{self._title}: rank {self._rank} has restarted, but rank {rank} is still in the "
                "group that it was in before; destroy the group, and make it again in every member",
                self._rank,
            )

    def _declared_entries(self) -> dict[int, dict[str, Any]]:
        try:
            declaration: Any = ray.get_actor(f"info_{self._name}").get_info.remote()
            actors, _, ranks, *_ = ray.get(declaration, timeout=self._timeout)
        except (ValueError, ray.exceptions.RayError):
            return {}
        pairs = zip(ranks or (), actors or (), strict=True)
        entries = {rank: {"actor": actor.hex(), "size": self._size} for rank, actor in pairs}
        # A declaration outlives its actors, so it may be of an earlier group of this name.
        is_ours = entries.get(self._rank, {}).get("actor") == self._own_entry["actor"]
        return entries if is_ours else {}

    def loss_of(self, rank: int) -> PeerLostError:
        return peer_lost(
            f"{self._title}: rank {rank} has died; destroy the group, and replace that actor", rank
        )

    def _absence_of(self, rank: int) -> TimeoutError:
        return TimeoutError(
            f"{self._title}: rank {rank} has not joined within {self._timeout:g} s; call "
            f"init_collective_group there with a world_size of {self._size}, or give "
            "troupe.ray.register a longer timeout"
        )


def _is_alive(entry: dict[str, Any]) -> bool:
    facts = state.actors(entry["actor"])
    if not facts or facts["State"] == "DEAD":
        return False
    return "process" not in entry or bool(facts["Pid"] == entry["process"])  # Not restarted.
