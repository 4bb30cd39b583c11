"""Running a Python function on every rank, each in a new actor."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from troupe._errors import peer_lost
from troupe.ray._placement import Placement, checked_variables, reserve
from troupe.ray._world import form_world

Result = TypeVar("Result")

_SECONDS_TO_START = 300


class _Rank:
    def __init__(self, rank: int) -> None:
        self._rank = rank

    def __repr__(self) -> str:  # Ray puts this before its output and its tracebacks.
        return f"rank {self._rank}"

    def call(self, function: Callable[..., Result], args: Any, kwargs: Any) -> Result:
        return function(*args, **kwargs)


def run_function(
    function: Callable[..., Result],
    ranks: int,
    *,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    cpus_per_rank: float = 1,
    gpus_per_rank: int = 0,
    placement: Placement = "pack",
    env: Mapping[str, str] | None = None,
    wait: float | None = None,
) -> list[Result]:
    env = checked_variables(env)
    # Removing the placement group ends its actors.
    with reserve(ranks, cpus_per_rank, gpus_per_rank, placement, wait) as group:
        maker: Any = ray.remote(_Rank)
        actors = [
            maker.options(
                num_cpus=cpus_per_rank,
                num_gpus=gpus_per_rank,
                scheduling_strategy=PlacementGroupSchedulingStrategy(group, rank),
                runtime_env={"env_vars": dict(env)} if env else None,
            ).remote(rank)
            for rank in range(ranks)
        ]
        form_world(actors, timeout=_SECONDS_TO_START)
        # Each unpickles the function only now, so that it may import mpi4py.
        calls = [actor.call.remote(function, tuple(args), dict(kwargs or {})) for actor in actors]
        results = {}
        waiting = calls
        while waiting:
            (ended,), waiting = ray.wait(waiting)
            try:
                results[ended] = ray.get(ended)
            except ray.exceptions.RayActorError as error:
                rank = calls.index(ended)
                raise peer_lost(f"troupe.ray.run: rank {rank} has died", rank) from error
        return [results[call] for call in calls]
