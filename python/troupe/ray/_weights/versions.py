"""Which versions the trainers keep. It has no threads or sockets, and takes the time as given.

A trainer has at most five snapshots: two that readers have pinned, the newest complete one, its
oldest that may yet be completed, and the one that it is writing. It keeps that oldest so that some
version is completed however far apart the trainers are. So `begin` never has to wait.
"""

import dataclasses
from collections.abc import Hashable
from typing import Any, NamedTuple

MOST_PINNED = 2
LONGEST_SILENCE = 10.0  # After this, a reader's pin gives way to a reader that is waiting.


class Snapshot(NamedTuple):
    stamp: str
    layout: Any


@dataclasses.dataclass(eq=False)
class Version:
    number: int
    snapshots: dict[int, Snapshot] = dataclasses.field(default_factory=dict)  # By trainer.
    catalog: Any = None  # Once it is complete.
    pins: dict[Hashable, float] = dataclasses.field(default_factory=dict)  # When each was renewed.
    # By segment and then by reader, the stamp of its copy, or None if that has failed.
    relays: dict[str, dict[Any, str | None]] = dataclasses.field(default_factory=dict)


class Versions:
    def __init__(self, trainer_count: int) -> None:
        self.trainer_count = trainer_count
        self.latest: dict[int, int] = {}  # What each trainer has published last.
        self._held: dict[int, Version] = {}  # By number.

    def holds(self, version: Version) -> bool:
        return self._held.get(version.number) is version

    def complete(self) -> list[Version]:
        """The oldest first."""
        return [each for _, each in sorted(self._held.items()) if each.catalog is not None]

    def begin(self, trainer: int, number: int) -> list[str]:
        """Returns the stamps of the snapshots that the trainer must keep."""
        complete = self.complete()
        if complete and number <= complete[-1].number:
            raise ValueError(
                f"version is {number}, but must be more than {complete[-1].number}, which all "
                "trainers have published"
            )
        own = [each for _, each in sorted(self._held.items()) if trainer in each.snapshots]
        pending = [each for each in own if each.number < number and self._may_be_completed(each)]
        kept = [each for each in own if each.pins or each in (*complete[-1:], *pending[:1])]
        for version in own:
            if version not in kept:
                self._withdraw(trainer, version)
        return [version.snapshots[trainer].stamp for version in kept]

    def commit(self, trainer: int, number: int, snapshot: Snapshot) -> Version | None:
        """Returns the version if all trainers have now published it. Give it a catalog then."""
        self.latest[trainer] = number
        version = self._held.setdefault(number, Version(number))
        version.snapshots[trainer] = snapshot
        return version if len(version.snapshots) == self.trainer_count else None

    def lose(self, trainer: int) -> None:
        self.latest.pop(trainer, None)
        for version in list(self._held.values()):
            if trainer in version.snapshots:
                self._withdraw(trainer, version)

    def pin(self, version: Version, reader: Hashable, now: float) -> bool:
        """False if the reader has to wait for others to finish with older versions."""
        pinned = [each for each in self.complete() if each.pins and each is not version]
        if len(pinned) >= MOST_PINNED:
            idlest = min(pinned, key=lambda each: max(each.pins.values()))
            if now - max(idlest.pins.values()) < LONGEST_SILENCE:
                return False
            idlest.pins.clear()
        version.pins[reader] = now
        return True

    def _may_be_completed(self, version: Version) -> bool:
        absent = [each for each in range(self.trainer_count) if each not in version.snapshots]
        return bool(absent) and all(
            self.latest.get(each, version.number) <= version.number for each in absent
        )

    def _withdraw(self, trainer: int, version: Version) -> None:
        del version.snapshots[trainer]
        if version.catalog is not None or not version.snapshots:
            del self._held[version.number]
