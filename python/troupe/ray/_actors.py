"""Checking a list of actors, and asking something of each."""

from collections.abc import Callable, Iterable
from typing import Any

import ray
from ray.actor import ActorHandle

from troupe._errors import PeerLostError, TimeoutError


def checked_actors(call: str, actors: Iterable["ActorHandle[Any]"]) -> list["ActorHandle[Any]"]:
    if isinstance(actors, ActorHandle) or not isinstance(actors, Iterable):
        raise TypeError(f"{call}: actors is {actors!r}, but must be a list of actors' handles")
    members = list(actors)
    for index, actor in enumerate(members):
        if not isinstance(actor, ActorHandle):
            raise TypeError(f"{call}: actors[{index}] is {actor!r}, but must be an actor's handle")
    return members


def ask_all(
    call: str, actors: list["ActorHandle[Any]"], function: Callable[[Any], Any], timeout: float
) -> list[Any]:
    """What `function(self)` returns in each."""
    if not actors:  # Ray need not have been started.
        return []
    calls: list[Any] = [actor.__ray_call__.remote(function) for actor in actors]
    _, late = ray.wait(calls, num_returns=len(calls), timeout=min(timeout, 1e6))
    answers = []
    for index, (actor, each) in enumerate(zip(actors, calls, strict=True)):
        if each in late:
            raise TimeoutError(
                f"{call}: actors[{index}] ({actor}) did not answer within {timeout:g} s. An actor "
                "cannot while it is busy in a method, or still waiting for resources"
            )
        try:
            answers.append(ray.get(each))
        except ray.exceptions.RayActorError as error:
            lost = PeerLostError(f"{call}: actors[{index}] ({actor}) has died; replace it")
            lost.rank = index
            raise lost from error
    return answers
