"""Troupe on Ray: worlds of actors that are already running, and MPI programs as Ray jobs."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

try:
    import ray as _ray  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "troupe.ray needs Ray; install it with `pip install 'troupe-mpi[ray]'`", name=error.name
    ) from error

if TYPE_CHECKING:
    from troupe.ray._command import JobError, Word
    from troupe.ray._graph import GraphCommunicator
    from troupe.ray._pipe import Pipe, pipe
    from troupe.ray._placement import Placement, ResourceError
    from troupe.ray._register import register
    from troupe.ray._reshard import Resharding, reshard
    from troupe.ray._runtime_env import runtime_env
    from troupe.ray._weights import WeightStore, weight_store
    from troupe.ray._world import World, form_world
else:
    # Each is loaded on first use, so that an actor that only joins a world does so quickly, and the
    # rest works on a Ray that has no compiled graphs.
    _HOMES = {
        "GraphCommunicator": "_graph",
        "JobError": "_command",
        "Pipe": "_pipe",
        "Resharding": "_reshard",
        "ResourceError": "_placement",
        "WeightStore": "_weights",
        "World": "_world",
        "form_world": "_world",
        "pipe": "_pipe",
        "register": "_register",
        "reshard": "_reshard",
        "runtime_env": "_runtime_env",
        "weight_store": "_weights",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'troupe.ray' has no attribute {name!r}")
        if name == "GraphCommunicator":
            importlib.import_module("troupe.ray._support").require(
                name,
                "ray.experimental.channel.cpu_communicator:CPUCommunicator",
                "ray.dag.compiled_dag_node:ExecutableTask._compute",
                "ray.dag.compiled_dag_node:ExecutableTask.cancel",
            )
        return getattr(importlib.import_module(f"troupe.ray.{_HOMES[name]}"), name)


__all__ = [
    "GraphCommunicator",
    "JobError",
    "Pipe",
    "Resharding",
    "ResourceError",
    "WeightStore",
    "World",
    "form_world",
    "pipe",
    "register",
    "reshard",
    "run",
    "runtime_env",
    "weight_store",
]

_Result = TypeVar("_Result")


@overload
def run(
    target: Callable[..., _Result],
    /,
    ranks: int,
    *,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    cpus_per_rank: float = 1,
    gpus_per_rank: int = 0,
    placement: Placement = "pack",
    env: Mapping[str, str] | None = None,
    wait: float | None = None,
) -> list[_Result]: ...
@overload
def run(
    target: Sequence[Word],
    /,
    ranks: int,
    *,
    cpus_per_rank: float = 1,
    gpus_per_rank: int = 0,
    placement: Placement = "pack",
    env: Mapping[str, str] | None = None,
    wait: float | None = None,
    mpirun_options: Sequence[Word] = (),
) -> None: ...
def run(target: Any, /, ranks: int, **options: Any) -> Any:
    """Runs a function or an MPI program on every rank of a new world, and waits for it to end.

    Args:
        target: A function, which finds its communicator with `troupe.world()`. Or a program and
            its arguments, as a list of words that no shell sees.
        ranks: How many ranks to start.
        args: For a function, its positional arguments on every rank.
        kwargs: For a function, its keyword arguments on every rank.
        cpus_per_rank: The CPUs to reserve for each rank. It may be a fraction, or 0.
        gpus_per_rank: The whole GPUs to reserve for each rank.
        placement: "pack" to use few nodes, or "spread" to use many.
        env: Variables to add to the ranks' environment.
        wait: Seconds to wait for the cluster to free up or grow. With None, a cluster that is too
            small is an error at once, and a busy one after 60 s.
        mpirun_options: For a program, further options of `mpirun`.

    Returns:
        For a function, the list of what each rank returned. For a program, None.

    Raises:
        troupe.ray.ResourceError: The cluster cannot supply the CPUs or GPUs in time.
        troupe.ray.JobError: The program has failed.
        troupe.PeerLostError: A rank that was running the function has died.
        Exception: Whatever the function has raised on a rank. The other ranks are stopped.
    """
    from troupe.ray._command import run_command
    from troupe.ray._function import run_function

    return (run_function if callable(target) else run_command)(target, ranks, **options)
