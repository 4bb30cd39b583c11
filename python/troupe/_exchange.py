"""An allgather through a key-value store, among processes that have no other way to meet.

Rank 0, the *leader*, posts a *call* with a fresh token. Each other rank, a *follower*, posts its
*entry* in its *slot* under that token. The leader then posts the outcome, which is all entries or
an error, to the *box* that each entry names. Only the call's key is ever used twice. A follower may
answer a call that a dead leader has left, but then answers the next too, so nothing from an earlier
run is taken for an entry. Each member deletes the keys that it has used.
"""

import contextlib
import json
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from troupe._errors import Error, MismatchError, TimeoutError, describe
from troupe._stores import Store

_SHORTEST_PAUSE = 0.001
_LONGEST_PAUSE = 0.05
_PAUSE_PER_RANK = 0.001  # Keeps a large world from swamping its store.
_TIME_TO_HEAR_OF_MISMATCH = 1.0
_TIME_FOR_LEADER_TO_ANSWER = 1.0
_QUESTION = "?"
_MOST_RANKS_NAMED = 8
_ERRORS = {error.__name__: error for error in (Error, MismatchError, TimeoutError)}

Entry = dict[str, Any]
_Outcome = dict[str, Any]
# Is told again and again which ranks are awaited, and raises to give up.
Watch = Callable[[Sequence[int]], None]


@dataclass
class Meeting:
    """One member's view of the processes that meet. `title` begins each error's message."""

    store: Store
    title: str
    rank: int
    size: int
    timeout: float = math.inf
    watch: Watch = lambda _awaited: None
    began: float = field(default_factory=time.monotonic)

    def seconds_left(self) -> float:
        return self.began + self.timeout - time.monotonic()


def exchange(meeting: Meeting, key: str, **own: Any) -> list[Entry]:
    """Returns every member's `own`, by rank, with a random "box" added to each."""
    entry = own | {"box": os.urandom(16).hex()}
    outcome = (_Follower if meeting.rank else _Leader)(meeting, key, entry).run()
    if "error" in outcome:
        raise _ERRORS[outcome["error"]](f"{meeting.title}: {outcome['text']}")
    return list(outcome["entries"])


def retract(meeting: Meeting, entries: list[Entry], reason: str) -> None:
    """For the leader: replaces the entries with an error in each box that has not been read."""
    keys = _Keys(meeting)
    with contextlib.suppress(Error):
        for entry in entries[1:]:
            if keys.read(_box_of(entry)):
                keys.post(_box_of(entry), _failure(Error, reason))


def _box_of(entry: Entry) -> str:
    return f"troupe.{entry['box']}.box"


def _under(token: str, name: int | str) -> str:
    """A rank's slot; or "objection", for a mismatch; or "awaited", for the absent ranks."""
    return f"troupe.{token}.{name}"


def _failure(kind: type[Error], text: str) -> _Outcome:
    return {"error": kind.__name__, "text": text}


class _Keys:
    """A store of JSON values, whose failures are `troupe.Error`."""

    def __init__(self, meeting: Meeting) -> None:
        self._store = meeting.store
        self._title = meeting.title

    def prepare(self, keys: Iterable[str]) -> None:
        with self._explaining_failure():
            self._store.prepare(keys)

    def post(self, key: str, value: Any) -> None:
        with self._explaining_failure():
            self._store.set(key, json.dumps(value))

    def read(self, key: str) -> Any:
        with self._explaining_failure():
            return json.loads(self._store.get(key) or "null")

    def erase(self, keys: Iterable[str]) -> None:
        """A failure here must not hide the outcome, and the store may have gone with its host."""
        with contextlib.suppress(Exception):
            for key in keys:
                self._store.delete(key)

    @contextlib.contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise Error(f"{self._title}: the store has failed: {describe(error)}") from error


class _Role:
    def __init__(self, meeting: Meeting, call_key: str, own: Entry) -> None:
        self._meeting = meeting
        self._keys = _Keys(meeting)
        self._call_key = call_key
        self._own = own
        self._began = time.monotonic()

    def _pause(self) -> None:
        longest = max(_LONGEST_PAUSE, _PAUSE_PER_RANK * self._meeting.size)
        time.sleep(min(_SHORTEST_PAUSE + (time.monotonic() - self._began) / 10, longest))

    def _object(self, token: str, text: str) -> _Outcome:
        """Tells that call's leader of a mismatch, which it passes on to all."""
        self._keys.post(_under(token, "objection"), {"text": text, "size": self._meeting.size})
        return _failure(MismatchError, text)

    def _object_to_duplicate(self, token: str) -> _Outcome:
        text = f"two processes have come as rank {self._meeting.rank}; give each its own rank"
        return self._object(token, text)

    def _absence_of(self, ranks: list[int]) -> _Outcome:
        names = ", ".join(map(str, ranks[:_MOST_RANKS_NAMED]))
        if len(ranks) > _MOST_RANKS_NAMED:
            names += f" and {len(ranks) - _MOST_RANKS_NAMED} more"
        return _failure(
            TimeoutError,
            f"{'ranks' if len(ranks) > 1 else 'rank'} {names} did not join within "
            f"{self._meeting.timeout:g} s. A rank cannot if it is late or has died, or has been "
            "given another name or store",
        )


class _Leader(_Role):
    def __init__(self, meeting: Meeting, call_key: str, own: Entry) -> None:
        super().__init__(meeting, call_key, own)
        self._token: str = own["box"]
        self._call = {"token": self._token, "size": meeting.size}
        self._followers = range(1, meeting.size)
        self._entries: dict[int, Entry] = {}

    def run(self) -> _Outcome:
        self._keys.prepare(self._keys_under_token())
        try:
            self._keys.post(self._call_key, self._call)
            try:
                outcome = self._collect()
            finally:
                self._withdraw_call()
            if "error" in outcome:  # Some may have given up, and would never empty their boxes.
                self._entries = self._read_slots(self._followers)
            for entry in self._entries.values():
                self._keys.post(_box_of(entry), outcome)
            return outcome
        finally:
            self._keys.erase(self._keys_under_token())

    def _withdraw_call(self) -> None:
        with contextlib.suppress(Error):
            if self._keys.read(self._call_key) == self._call:
                self._keys.erase([self._call_key])

    def _keys_under_token(self) -> list[str]:
        names: list[int | str] = [*self._followers, "objection", "awaited"]
        return [_under(self._token, name) for name in names]

    def _collect(self) -> _Outcome:
        while True:
            awaited = self._poll()
            # A follower objects before it posts its entry, so no objection is missed.
            if objection := self._keys.read(_under(self._token, "objection")):
                self._await_all_to_tell(objection["size"])
                return _failure(MismatchError, objection["text"])
            if not awaited:
                return {"entries": [self._own, *(self._entries[rank] for rank in self._followers)]}
            if self._meeting.seconds_left() < 0:
                return self._absence_of(awaited)
            if rival := self._renew_call():
                return self._object_to_duplicate(rival)
            if self._keys.read(_under(self._token, "awaited")) == _QUESTION:
                self._keys.post(_under(self._token, "awaited"), awaited)
            self._meeting.watch(awaited)
            self._pause()

    def _poll(self) -> list[int]:
        """Returns the ranks that are still awaited."""
        earlier = list(self._entries)
        self._entries |= self._read_slots(self._awaited())
        if earlier and not self._awaited():  # One may have given up or been replaced meanwhile.
            self._entries = self._read_slots(self._followers)
        return self._awaited()

    def _awaited(self) -> list[int]:
        return [rank for rank in self._followers if rank not in self._entries]

    def _read_slots(self, ranks: Iterable[int]) -> dict[int, Entry]:
        found = {rank: self._keys.read(_under(self._token, rank)) for rank in ranks}
        return {rank: entry for rank, entry in found.items() if entry}

    def _renew_call(self) -> str | None:
        """Posts the call again if it has been cleared. Returns the token of any other leader."""
        call = self._keys.read(self._call_key)
        if call is None:
            self._keys.post(self._call_key, self._call)
        return None if call in (None, self._call) else str(call["token"])

    def _await_all_to_tell(self, size_of_objector: int) -> None:
        """Waits briefly, so that those who come a little later get the reason and no time-out."""
        further = range(self._meeting.size, size_of_objector)
        self._keys.prepare(_under(self._token, rank) for rank in further)
        self._followers = range(1, max(self._meeting.size, size_of_objector))
        end = time.monotonic() + _TIME_TO_HEAR_OF_MISMATCH
        while self._poll() and time.monotonic() < end:
            self._renew_call()
            self._pause()


class _Follower(_Role):
    def __init__(self, meeting: Meeting, call_key: str, own: Entry) -> None:
        super().__init__(meeting, call_key, own)
        self._token: str | None = None  # Of the latest call.
        self._slots: list[str] = []

    def run(self) -> _Outcome:
        meeting, box = self._meeting, _box_of(self._own)
        others = [rank for rank in range(meeting.size) if rank != meeting.rank]
        self._keys.prepare([self._call_key, box])
        try:
            while True:
                # In this order, or it could answer the leader's next call with this entry.
                call = self._keys.read(self._call_key)
                if outcome := self._keys.read(box) or (call and self._answer(call)):
                    return dict(outcome)
                if meeting.seconds_left() < 0:
                    return self._give_up()
                meeting.watch(others)
                self._pause()
        finally:
            self._keys.erase([*self._slots, box])

    def _answer(self, call: dict[str, Any]) -> _Outcome | None:
        rank, size = self._meeting.rank, self._meeting.size
        slot = _under(call["token"], rank)
        if call["token"] != self._token:
            self._token = call["token"]
            self._slots.append(slot)
            if call["size"] != size:  # The call may be stale, so only its leader can tell.
                text = f"its size is {call['size']} for rank 0, but {size} for rank {rank}"
                self._object(call["token"], f"{text}; give every member the same")
        elif entry := self._keys.read(slot):
            if entry["box"] == self._own["box"]:
                return None
            # A process may replace one that has died, but this one is alive.
            self._slots.remove(slot)
            return self._object_to_duplicate(call["token"])
        self._keys.post(slot, self._own)
        return None

    def _give_up(self) -> _Outcome:
        """Asks the leader which ranks are absent. If it does not answer, it is the absent one."""
        if self._token is None:
            return self._absence_of([0])
        key = _under(self._token, "awaited")
        end = time.monotonic() + _TIME_FOR_LEADER_TO_ANSWER + _PAUSE_PER_RANK * self._meeting.size
        self._keys.post(key, _QUESTION)
        try:
            while time.monotonic() < end:
                self._pause()
                answer = self._keys.read(key)
                if outcome := self._keys.read(_box_of(self._own)):
                    return dict(outcome)
                if isinstance(answer, list):
                    return self._absence_of(answer)
                if answer is None:  # Another follower has asked too, and has cleared the key.
                    self._keys.post(key, _QUESTION)
            return self._absence_of([0])
        finally:
            self._keys.erase([key])
