"""Reserving a place on the cluster for each rank."""

import contextlib
import logging
import math
import numbers
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import ray
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group

Placement = Literal["pack", "spread"]

DEFAULT_WAIT = 60.0
# Even an idle cluster takes a moment to answer, so no wait is shorter than this.
QUIET_WAIT = 2.0
POLL_INTERVAL = 0.25
# Ray keeps its accounts in ten-thousandths.
PARTS = 10_000


class ResourceError(RuntimeError):
    """The Ray cluster cannot supply what the ranks need."""

    __module__ = "troupe.ray"


def checked_variables(env: Mapping[str, str] | None) -> Mapping[str, str]:
    if env is None:
        return {}
    if not isinstance(env, Mapping):
        raise TypeError(f"troupe.ray.run: env is a {type(env).__name__}, but must be a dict")
    for name, value in env.items():
        if not isinstance(name, str) or not isinstance(value, str):
            raise TypeError(f"troupe.ray.run: env has {name!r}: {value!r}, but takes only strings")
        if not name or "=" in name or "\0" in name + value:
            raise ValueError(
                f"troupe.ray.run: env has the entry {name!r}, but a name cannot be empty or hold "
                "'=', and neither it nor its value a NUL"
            )
    return env


def check_request(
    ranks: int, cpus_per_rank: float, gpus_per_rank: int, placement: str, wait: float | None
) -> None:
    """Raises TypeError or ValueError for an argument of `run` that no cluster could meet."""
    _check_number("ranks", ranks, numbers.Integral, least=1)
    _check_number("cpus_per_rank", cpus_per_rank, numbers.Real, least=0)
    _check_number("gpus_per_rank", gpus_per_rank, numbers.Integral, least=0)
    if wait is not None:
        _check_number("wait", wait, numbers.Real, least=0)
    if 0 < cpus_per_rank < 1 / PARTS or math.isinf(cpus_per_rank):
        raise ValueError(
            f"troupe.ray.run: cpus_per_rank is {cpus_per_rank!r}, but Ray takes only 0, or a "
            f"finite number from {1 / PARTS}"
        )
    if placement not in ("pack", "spread"):
        raise ValueError(
            f"troupe.ray.run: placement is {placement!r}, but must be 'pack' or 'spread'"
        )


def _check_number(name: str, value: float, kind: type, least: int) -> None:
    noun = "a whole number" if kind is numbers.Integral else "a number"
    complaint = f"troupe.ray.run: {name} is {value!r}, but must be {noun}, {least} or more"
    if isinstance(value, bool) or not isinstance(value, kind):
        raise TypeError(complaint)
    if math.isnan(value) or value < least:
        raise ValueError(complaint)


@contextlib.contextmanager
def reserve(
    ranks: int,
    cpus_per_rank: float = 1,
    gpus_per_rank: int = 0,
    placement: Placement = "pack",
    wait: float | None = None,
    is_withdrawn: Callable[[], bool] = lambda: False,
) -> Iterator[PlacementGroup]:
    """Yields a ready placement group with one bundle for each rank, and then removes it.

    With no `wait`, a cluster that is too small is a ResourceError at once, and a busy one after
    DEFAULT_WAIT seconds. With one, both have that long, since an autoscaler may add nodes.
    """
    check_request(ranks, cpus_per_rank, gpus_per_rank, placement, wait)
    needs = _needs(cpus_per_rank, gpus_per_rank)
    if not ray.is_initialized():
        ray.init()
    if wait is None and (shortage := describe_shortage(ranks, needs, _node_totals())):
        raise ResourceError(
            f"{shortage}; ask for less, or give a time to wait (--wait, wait=) if it can grow"
        )
    # Ray refuses an empty bundle, so a rank that needs nothing takes one byte.
    group = placement_group([needs or {"memory": 1}] * int(ranks), strategy=placement.upper())
    try:
        wait_until_ready([group.ready()], ranks, cpus_per_rank, gpus_per_rank, wait, is_withdrawn)
        yield group
    finally:
        remove_placement_group(group)


def _needs(cpus_per_rank: float, gpus_per_rank: int) -> dict[str, float]:
    asked = {"CPU": float(cpus_per_rank), "GPU": float(gpus_per_rank)}
    return {name: amount for name, amount in asked.items() if amount > 0}


def _room_on(node: dict[str, float], needs: dict[str, float]) -> int:
    return min(_parts(node.get(name, 0)) // _parts(need) for name, need in needs.items())


def room_in_cluster(cpus_per_rank: float, gpus_per_rank: int) -> int | None:
    """How many such ranks the cluster's nodes could hold if idle. None if they need nothing."""
    needs = _needs(cpus_per_rank, gpus_per_rank)
    return sum(_room_on(node, needs) for node in _node_totals()) if needs else None


def choose_size(sizes: list[int], cpus_per_rank: float, gpus_per_rank: int) -> int:
    """The largest of these numbers of ranks for which there is room now, or else the smallest."""
    needs = _needs(cpus_per_rank, gpus_per_rank)
    if len(sizes) == 1 or not needs:
        return max(sizes)
    check_request(min(sizes), cpus_per_rank, gpus_per_rank, "pack", None)
    free = _room_on(ray.available_resources(), needs)
    room = min(free, room_in_cluster(cpus_per_rank, gpus_per_rank) or 0)
    return max((size for size in sizes if size <= room), default=min(sizes))


def wait_until_ready(
    ready: list[Any],
    ranks: int,
    cpus_per_rank: float,
    gpus_per_rank: int,
    wait: float | None,
    is_withdrawn: Callable[[], bool],
) -> None:
    """Waits for the references in `ready`, which Ray completes when it has placed those ranks."""
    needs = _needs(cpus_per_rank, gpus_per_rank)
    seconds = DEFAULT_WAIT if wait is None else float(wait)
    start = time.monotonic()

    def is_ready_within(limit: float) -> bool:
        # Unlike group.wait, ray.wait yields to Ctrl-C.
        while ray.wait(ready, num_returns=len(ready), timeout=POLL_INTERVAL)[1]:
            if is_withdrawn():
                raise ResourceError("the job has ended while it waited for the Ray cluster")
            if time.monotonic() - start >= limit:
                return False
        return True

    if is_ready_within(QUIET_WAIT):
        return
    if seconds > QUIET_WAIT:
        logging.getLogger("troupe.ray").warning(
            "troupe: waiting up to %g s: %s", seconds, _describe_obstacle(ranks, needs)
        )
        if is_ready_within(seconds):
            return
    raise ResourceError(
        f"gave up after {seconds:g} s: {_describe_obstacle(ranks, needs)}; ask for less, or wait "
        "longer (--wait, wait=)"
    )


def live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]


def _node_totals() -> list[dict[str, float]]:
    return [node["Resources"] for node in live_nodes()]


def _describe_obstacle(ranks: int, needs: dict[str, float]) -> str:
    if shortage := describe_shortage(ranks, needs, _node_totals()):
        return shortage
    available = ray.available_resources()
    free = _amounts({name: available.get(name, 0) for name in needs})
    return f"{_describe_needs(ranks, needs)}, but the Ray cluster is busy and has {free} free"


def describe_shortage(ranks: int, needs: dict[str, float], nodes: list[dict[str, float]]) -> str:
    """Why even idle nodes with these resources would not do; empty if they would."""
    room = sum(_room_on(node, needs) for node in nodes) if needs else ranks
    if room >= ranks:
        return ""
    request = _describe_needs(ranks, needs)
    totals = {name: sum(node.get(name, 0) for node in nodes) for name in needs}
    missing = {
        name: ranks * need - totals[name]
        for name, need in needs.items()
        if ranks * _parts(need) > _parts(totals[name])
    }
    if missing:
        has = _amounts({name: totals[name] for name in missing})
        return f"{request}, but the Ray cluster has {has}, so it lacks {_amounts(missing)}"
    if room == 0:
        return f"{request}, but no node of the Ray cluster has {_amounts(needs)} for one rank"
    return f"{request}, but the Ray cluster's nodes have room for only {room} such ranks"


def _parts(amount: float) -> int:
    # Ray rounds down. The allowance is for sums like 0.7 + 0.1.
    return int(amount * PARTS + 1e-6)


def _describe_needs(ranks: int, needs: dict[str, float]) -> str:
    total = _amounts({name: ranks * need for name, need in needs.items()})
    return f"1 rank needs {total}" if ranks == 1 else f"{ranks} ranks need {total}"


def _amounts(resources: dict[str, float]) -> str:
    words = [f"{amount:g} {name}{'' if amount == 1 else 's'}" for name, amount in resources.items()]
    return " and ".join(words) or "no CPUs"
