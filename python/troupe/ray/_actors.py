"""Checking a list of actors, and calling a function in each."""

from collections.abc import Callable, Iterable
from typing import Any

import ray
from ray.actor import ActorHandle

from troupe._errors import TimeoutError, peer_lost

LONGEST_TIMEOUT = 1e6  # The most that is passed to Ray, which cannot take infinity.


def checked_actors(
    call: str, actors: Iterable[Any], noun: str = "actors", *, must_differ: bool = False
) -> list["ActorHandle[Any]"]:
    """`noun` is the argument's name in `call`."""
    if isinstance(actors, ActorHandle) or not isinstance(actors, Iterable):
        raise TypeError(f"{call}: {noun} is {actors!r}, but must be a list of actors' handles")
    members = list(actors)
    first_places: dict[Any, int] = {}
    for place, actor in enumerate(members):
        if not isinstance(actor, ActorHandle):
            raise TypeError(f"{call}: {noun}[{place}] is {actor!r}, but must be an actor's handle")
        if must_differ and (first := first_places.setdefault(actor._actor_id, place)) != place:
            raise ValueError(f"{call}: {noun}[{first}] and {noun}[{place}] are the same actor")
    return members


def call_in(actor: "ActorHandle[Any]", function: Callable[..., Any], *arguments: Any) -> Any:
    """Starts `function(self, ...)` in the actor, and retries if the actor is restarting."""
    return actor.__ray_call__.options(max_task_retries=-1).remote(function, *arguments)


def ask_all(
    call: str, actors: list["ActorHandle[Any]"], function: Callable[[Any], Any], timeout: float
) -> list[Any]:
    """Returns the result of `function(self)` in each actor."""
    if not actors:  # Ray need not have been started.
        return []
    calls: list[Any] = [call_in(actor, function) for actor in actors]
    _, late = ray.wait(calls, num_returns=len(calls), timeout=min(timeout, LONGEST_TIMEOUT))
    answers = []
    for index, (actor, each) in enumerate(zip(actors, calls, strict=True)):
        if each in late:
            raise TimeoutError(
                f"{call}: actors[{index}] ({actor}) did not answer within {timeout:g} s. An actor "
                "cannot while it is busy in a method, restarting, or waiting for resources"
            )
        try:
            answers.append(ray.get(each))
        except ray.exceptions.RayActorError as error:
            text = f"{call}: actors[{index}] ({actor}) has died; replace it"
            raise peer_lost(text, index) from error
    return answers


def own_host() -> str:
    """The IP address at which the cluster's other nodes reach this one."""
    return str(ray.util.get_node_ip_address())  # type: ignore[no-untyped-call]
