"""The placement groups of one mpirun's jobs.

Ray cannot take back part of a group. So a spawn that fits in the bundles of lost ranks runs in
those, and a group lasts as long as any job that is in it.
"""

import collections
import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator

import ray
from ray.util.placement_group import PlacementGroup, placement_group_table
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from troupe.ray._control import Request
from troupe.ray._placement import choose_size, live_nodes, reserve, wait_until_ready

LOST_NODE = "a Ray node was lost while the job was starting; run it again"


@dataclasses.dataclass(frozen=True)
class Reservation:
    group: PlacementGroup
    nodes: dict[str, list[int]]  # The job's bundles on each. In this order they are its slots.
    is_inherited: bool  # If so, another job's actors may hold some of the bundles' CPUs.


@dataclasses.dataclass(eq=False)
class _Group:
    group: PlacementGroup
    size: int
    needs: tuple[float, int]
    removal: contextlib.ExitStack
    bundles_by_job: dict[int, list[int]]  # By slot.

    def vacancies(self, request: Request) -> list[int]:
        lost = request.lost_slots
        if self.needs != _needs(request) or not self.bundles_by_job.keys() & lost.keys():
            return []
        taken = {
            bundle
            for job, bundles in self.bundles_by_job.items()
            if job in lost or job > request.job  # It is running, or the request predates it.
            for slot, bundle in enumerate(bundles)
            if slot not in lost.get(job, ())
        }
        return sorted(set(range(self.size)) - taken)


class Reservations:
    """Each job's thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._groups: list[_Group] = []

    @contextlib.contextmanager
    def hold(self, request: Request, is_withdrawn: Callable[[], bool]) -> Iterator[Reservation]:
        size = choose_size(request.sizes, *_needs(request))
        inherited = self._inherit(request, size)
        held = inherited or self._reserve(request, size, is_withdrawn)
        try:
            bundles = held.bundles_by_job[request.job]
            if inherited:
                _await_bundles(held.group, bundles, request, is_withdrawn)
            nodes = _by_node(held.group, bundles)
            with self._lock:
                bundles[:] = [bundle for own in nodes.values() for bundle in own]
            yield Reservation(held.group, nodes, inherited is not None)
        finally:
            self._leave(held, request.job)

    def _inherit(self, request: Request, fewest: int) -> _Group | None:
        with self._lock:
            for each in self._groups:
                vacant = each.vacancies(request)
                if sizes := [size for size in request.sizes if fewest <= size <= len(vacant)]:
                    each.bundles_by_job[request.job] = vacant[: max(sizes)]
                    return each
        return None

    def _reserve(self, request: Request, size: int, is_withdrawn: Callable[[], bool]) -> _Group:
        removal = contextlib.ExitStack()
        group = removal.enter_context(
            reserve(size, *_needs(request), request.placement, request.wait, is_withdrawn)
        )
        made = _Group(group, size, _needs(request), removal, {request.job: list(range(size))})
        with self._lock:
            self._groups.append(made)
        return made

    def _leave(self, held: _Group, job: int) -> None:
        with self._lock:
            del held.bundles_by_job[job]
            if held.bundles_by_job:
                return
            self._groups.remove(held)
        held.removal.close()


def _needs(request: Request) -> tuple[float, int]:
    return request.cpus_per_rank, request.gpus_per_rank


def _await_bundles(
    group: PlacementGroup, bundles: list[int], request: Request, is_withdrawn: Callable[[], bool]
) -> None:
    """If their node was lost, Ray may have yet to notice that, and then to place them anew."""
    task = ray.remote(lambda: None)
    answers = [
        task.options(
            num_cpus=0,
            max_retries=-1,
            scheduling_strategy=PlacementGroupSchedulingStrategy(group, bundle),
        ).remote()
        for bundle in bundles
    ]
    # Those that are left end with the group. Cancelling one as it finishes can abort Ray's driver.
    wait_until_ready(answers, len(bundles), *_needs(request), request.wait, is_withdrawn)


def _by_node(group: PlacementGroup, bundles: list[int]) -> dict[str, list[int]]:
    """Each node's bundles, by a unique name. The driver's is first, so rank 0 sees its files."""
    node_of = placement_group_table(group)["bundles_to_node_id"]
    found = collections.defaultdict(list)
    for bundle in bundles:
        found[node_of[bundle]].append(bundle)
    hosts = {node["NodeID"]: node["NodeManagerHostname"] for node in live_nodes()}
    if not found.keys() <= hosts.keys():
        raise RuntimeError(LOST_NODE)
    namesakes = collections.Counter(hosts[node] for node in found)
    own_node = ray.get_runtime_context().get_node_id()
    return {
        hosts[node] + (f" ({node[:8]})" if namesakes[hosts[node]] > 1 else ""): found[node]
        for node in sorted(found, key=lambda node: (node != own_node, hosts[node]))
    }
