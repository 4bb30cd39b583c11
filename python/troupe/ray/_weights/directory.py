"""The directory's calls. Each connection has a thread and a `_Session`, and they share one lock."""

import collections
import dataclasses
import itertools
import secrets
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from troupe._errors import Error, MismatchError, peer_lost
from troupe.ray._rpc import Address, Connection, Listener
from troupe.ray._weights import catalog
from troupe.ray._weights.versions import Snapshot, Version, Versions

_SECONDS_BETWEEN_CHECKS = 1.0


class Source(NamedTuple):
    address: Address
    stamp: str
    trainer: int | None  # None for a reader that relays.


class _Refusal(NamedTuple):
    trainer: int
    number: int
    text: str


class _Merged(NamedTuple):
    name: str
    tensors: dict[str, Any]
    layouts: list[Any]


@dataclasses.dataclass(eq=False)
class _Session:
    participant: Address | None = None  # If the connection stands for that one's being alive.
    publisher: Address | None = None
    version: Version | None = None  # That it has pinned.
    source: Address | None = None  # That it is reading from.


class Directory:
    """`has_died` says whether a trainer has done so for good, and may be slow."""

    def __init__(self, host: str, trainer_count: int, has_died: Callable[[int], bool]) -> None:
        self._has_died = has_died
        self._changed = threading.Condition()
        self._versions = Versions(trainer_count)
        self._present: set[Address] = set()
        self._trainers: dict[int, Address] = {}
        self._dead_trainer: int | None = None
        self._next_check = 0.0
        self._refusal: _Refusal | None = None
        self._merged: _Merged | None = None
        self._loads: collections.Counter[Address] = collections.Counter()
        self._listener = Listener(host, self._serve)
        self.address = self._listener.address

    def close(self) -> None:
        self._listener.close()

    def _serve(self, connection: Connection) -> None:
        def call(name: str, *arguments: Any) -> Any:
            with self._changed:
                return getattr(self, f"_on_{name}")(session, *arguments)

        session = _Session()
        try:
            while True:
                name, arguments = connection.receive()
                if name == "pin":
                    self._check_absent_trainers()
                connection.answer(call, [name, *arguments])
        finally:
            with self._changed:
                self._end(session)

    def _end(self, session: _Session) -> None:
        self._unpin(session)
        if session.participant is not None:
            self._present.remove(session.participant)
            for trainer, address in list(self._trainers.items()):
                if address == session.participant:
                    self._versions.lose(trainer)
                    del self._trainers[trainer]

    def _on_join(self, session: _Session, address: list[Any]) -> None:
        session.participant = Address(*address)
        self._present.add(session.participant)

    # Publishing.

    def _on_begin(
        self, session: _Session, trainer: int, number: int, address: list[Any]
    ) -> list[str]:
        publisher = Address(*address)
        if publisher not in self._present:
            raise Error("the connection to the store has been lost; publish again")
        if self._trainers.get(trainer) != publisher:  # It may have been restarted.
            self._versions.lose(trainer)
            self._trainers[trainer] = publisher
        session.publisher = publisher
        kept = self._versions.begin(trainer, number)
        if self._refusal is not None and self._refusal.trainer == trainer:
            self._refusal = None
        return kept

    def _on_commit(
        self, session: _Session, trainer: int, number: int, stamp: str, layout: Any
    ) -> None:
        if self._trainers.get(trainer) != session.publisher:
            raise Error("the connection to the store has been lost; publish again")
        version = self._versions.commit(trainer, number, Snapshot(stamp, layout))
        if version is None:
            return
        self._changed.notify_all()
        layouts = [snapshot.layout for _, snapshot in sorted(version.snapshots.items())]
        if self._merged is None or self._merged.layouts != layouts:
            try:
                tensors = catalog.merge(number, layouts)
            except MismatchError as error:
                self._refusal = _Refusal(trainer, number, str(error))
                raise
            self._merged = _Merged(secrets.token_hex(8), tensors, layouts)
        version.catalog, self._refusal = self._merged, None

    def _on_refuse(self, _: _Session, trainer: int, number: int, text: str) -> None:
        text = f"trainer {trainer} could not publish version {number}: {text}"
        self._refusal = _Refusal(trainer, number, text)
        self._changed.notify_all()

    # Pulling.

    def _on_pin(
        self, session: _Session, least: int | None, is_exact: bool, known: str, seconds: float
    ) -> dict[str, Any]:
        """Says what it is waiting for, if it has no version after that many seconds."""
        self._unpin(session)
        version = self._changed.wait_for(lambda: self._try_pin(session, least, is_exact), seconds)
        if version is None:
            return {"obstacle": self._describe_obstacle(least)}
        merged: _Merged = version.catalog
        return {
            "number": version.number,
            "stamp": version.snapshots[0].stamp,  # A number can recur after a trainer's restart.
            "catalog": merged.name,
            "tensors": None if known == merged.name else merged.tensors,
        }

    def _try_pin(self, session: _Session, least: int | None, is_exact: bool) -> Version | None:
        fitting = [v for v in self._versions.complete() if least is None or v.number >= least]
        if not fitting:
            self._raise_if_none_will_come(least)
            return None
        version = fitting[0] if is_exact else fitting[-1]
        if is_exact and version.number != least:
            raise MismatchError(
                f"the trainers do not have version {least}, or no longer; the newest is "
                f"{fitting[-1].number}"
            )
        if not self._versions.pin(version, session, time.monotonic()):
            return None
        session.version = version
        return version

    def _raise_if_none_will_come(self, least: int | None) -> None:
        if self._dead_trainer is not None:
            raise peer_lost(
                f"trainer {self._dead_trainer} has died, and its part of the weights has gone "
                "with it; make a new store",
                self._dead_trainer,
            )
        if self._refusal is not None and (least is None or self._refusal.number >= least):
            raise MismatchError(self._refusal.text)

    def _check_absent_trainers(self) -> None:
        with self._changed:
            if time.monotonic() < self._next_check or self._dead_trainer is not None:
                return
            self._next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS
            absent = set(range(self._versions.trainer_count)) - self._trainers.keys()
        if dead := [trainer for trainer in absent if self._has_died(trainer)]:
            with self._changed:
                self._dead_trainer = min(dead)
                self._changed.notify_all()

    def _describe_obstacle(self, least: int | None) -> str:
        complete = self._versions.complete()
        if complete and (least is None or complete[-1].number >= least):
            return "other readers are still pulling older versions"
        groups = collections.defaultdict(list)
        for trainer in range(self._versions.trainer_count):
            groups[self._versions.latest.get(trainer)].append(trainer)
        return "; ".join(
            f"trainer {trainers[0]}"
            + (f" and {len(trainers) - 1} more have" if trainers[1:] else " has")
            + (" published nothing" if number is None else f" last published version {number}")
            for number, trainers in groups.items()
        )

    def _on_renew(self, session: _Session) -> None:
        self._pinned_by(session)

    def _pinned_by(self, session: _Session) -> Version:
        """Renews the pin."""
        version = session.version
        if version is None or session not in version.pins or not self._versions.holds(version):
            raise LookupError(f"the trainers no longer have version {version and version.number}")
        version.pins[session] = time.monotonic()
        return version

    def _on_find_source(
        self,
        session: _Session,
        segment: str,
        trainers: list[int],
        failed: list[str],
        address: list[Any],
        own_stamp: str | None,
    ) -> Source | None:
        """If the source is on another node, the reader becomes one too, unless it has no stamp.

        Relays form a line, and each reads only from those ahead of it, so no two wait for each
        other. One whose source fails keeps its place. If it went to the back, it would be sent to
        a copy that depended on its own, and the failure would go round for ever.
        """
        version, reader = self._pinned_by(session), Address(*address)
        line = version.relays[segment] = {
            holder: None if holder == reader or stamp in failed else stamp
            for holder, stamp in version.relays.get(segment, {}).items()
            if holder in self._present
        }
        ahead = itertools.takewhile(lambda holder: holder != reader, line)
        relays = [Source(holder, stamp, None) for holder in ahead if (stamp := line[holder])]
        originals = [
            Source(self._trainers[trainer], version.snapshots[trainer].stamp, trainer)
            for trainer in trainers
            if version.snapshots[trainer].stamp not in failed
        ]
        local = [each for each in originals + relays if each.address.node == reader.node]
        source = min(
            local or relays or originals, key=lambda each: self._loads[each.address], default=None
        )
        self._read_from(session, source.address if source else None)
        if source and not local and own_stamp is not None:
            line[reader] = own_stamp
        return source

    def _read_from(self, session: _Session, source: Address | None) -> None:
        if session.source is not None:
            self._loads[session.source] -= 1
            if not self._loads[session.source]:
                del self._loads[session.source]
        session.source = source
        if source is not None:
            self._loads[source] += 1

    def _unpin(self, session: _Session) -> None:
        self._read_from(session, None)
        if session.version is not None:
            session.version.pins.pop(session, None)
            session.version = None
            self._changed.notify_all()
