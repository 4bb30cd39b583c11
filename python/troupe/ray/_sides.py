"""The two groups of actors that a pipe or a resharding connects."""

from collections.abc import Iterable
from typing import Any

from ray.actor import ActorHandle

from troupe._errors import Error
from troupe.ray._actors import checked_actors
from troupe.ray._world import World, assemble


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
) -> tuple[World, list[int]]:
    """A private world in which the senders come first, and each receiver's rank in it."""
    members = {actor._actor_id: actor for actor in [*senders, *receivers]}
    ranks = {identity: rank for rank, identity in enumerate(members)}
    try:
        world = assemble(list(members.values()), call, timeout, is_private=True)
    except Error as error:
        error.args = (str(error).replace("form_world", call, 1),)
        raise
    return world, [ranks[actor._actor_id] for actor in receivers]
