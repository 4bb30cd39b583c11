"""The two groups of actors that a pipe or a resharding connects."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ray.actor import ActorHandle

from troupe._errors import Error
from troupe.ray._actors import checked_actors
from troupe.ray._wording import reworded
from troupe.ray._world import World, assemble


class Words(NamedTuple):
    """What users call the connection, and an actor on each side."""

    whole: str
    sender: str
    receiver: str


def checked_side(call: str, noun: str, actors: Iterable[Any]) -> list["ActorHandle[Any]"]:
    side = checked_actors(call, actors, noun, must_differ=True)
    if not side:
        raise ValueError(f"{call}: there are no {noun}, but there must be at least one")
    return side


def connect(
    call: str,
    senders: list["ActorHandle[Any]"],
    receivers: list["ActorHandle[Any]"],
    timeout: float,
    words: Words,
) -> tuple[World, list[int]]:
    """A private world in which the senders come first, and each receiver's rank in it."""
    members = {actor._actor_id: actor for actor in [*senders, *receivers]}
    ranks = {identity: rank for rank, identity in enumerate(members)}
    receiver_ranks = [ranks[actor._actor_id] for actor in receivers]

    def name_of(rank: int) -> str:
        if rank < len(senders):
            return f"{words.sender} {rank}"
        return f"{words.receiver} {receiver_ranks.index(rank)}"

    try:
        world = assemble(list(members.values()), call, timeout, is_private=True)
    except Error as error:
        error.args = (f"{call}: {reworded(error, words.whole, name_of)}",)
        raise
    return world, receiver_ranks
