"""What all members of a pipe know about it.

A producer or a consumer is known by its index on its side, which is never given to another.
"""

from typing import NamedTuple


class Terms(NamedTuple):
    """The options that a pipe was made with."""

    capacity: int
    is_broadcast: bool
    survives_loss: bool
    replacement_timeout: float

    @property
    def redelivers(self) -> bool:
        """In a broadcast pipe the other consumers have their own copies."""
        return self.survives_loss and not self.is_broadcast


class Place(NamedTuple):
    """An actor's index on each side that it is on."""

    producer: int | None = None
    consumer: int | None = None

    @property
    def name(self) -> str:
        is_producer = self.producer is not None
        return f"producer {self.producer}" if is_producer else f"consumer {self.consumer}"


class Roster(NamedTuple):
    """The counts include members that have left, so a later roster compares greater."""

    producer_count: int
    consumer_count: int
    key_owners: tuple[int, ...]  # The consumer for each remainder of a key. Its length is fixed.
    present_producers: frozenset[int] = frozenset()  # Those that answered the latest `add`.

    def extended(self, producer_count: int, consumer_count: int, present: list[Place]) -> "Roster":
        """With that many more members. They take over keys whose consumers are not `present`."""
        consumers = {place.consumer for place in present}
        heirs = iter(range(self.consumer_count, self.consumer_count + consumer_count))
        return Roster(
            self.producer_count + producer_count,
            self.consumer_count + consumer_count,
            tuple(owner if owner in consumers else next(heirs, owner) for owner in self.key_owners),
            frozenset(place.producer for place in present if place.producer is not None),
        )


class Layout(NamedTuple):
    """One of a pipe's worlds, which connects each new member with all of the other side."""

    producer_ranks: dict[int, int]  # In the world, by index.
    consumer_ranks: dict[int, int]
    first_new_producer: int
    first_new_consumer: int
    is_pairwise: bool  # Each fan-out has one consumer, so that a loss concerns nobody else.

    def fan_outs_of(self, place: Place) -> list[tuple[int, list[int]]]:
        """The producer and the consumers of each fan-out that an actor is in."""
        found = []
        for producer in self.producer_ranks:
            first = 0 if producer >= self.first_new_producer else self.first_new_consumer
            consumers = [each for each in self.consumer_ranks if each >= first]
            for group in [[each] for each in consumers] if self.is_pairwise else [consumers]:
                if producer == place.producer or place.consumer in group:
                    found.append((producer, group))
        return found
