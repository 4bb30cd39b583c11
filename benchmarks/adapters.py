"""Times an allreduce of two CPU actors behind Ray's own APIs, beside what Ray comes with."""

import logging
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import ray
import torch
from ray.dag import InputNode, MultiOutputNode
from ray.experimental.channel.cpu_communicator import CPUCommunicator
from ray.experimental.collective import allreduce
from ray.util import collective

import command_line
import results
import troupe.ray

GROUP_SIZES = (8, 1 << 20, 64 << 20)
GRAPH_SIZES = (8, 1 << 20)
SECONDS_A_SAMPLE = 0.15

Timer = Callable[[int], float]  # The seconds that each of so many steps takes.


class Member:
    def prepare(self, size: int) -> None:
        self.x = torch.ones(size // 4)

    def time_group(self, backend: str, count: int) -> float:
        x: Any = self.x.numpy()
        x.fill(1)
        collective.allreduce(x, backend)
        assert (x == 2).all()
        x.fill(0)  # It is summed in place, and zeros do not overflow.
        collective.barrier(backend)
        start = time.perf_counter()
        for _ in range(count):
            collective.allreduce(x, backend)
        return (time.perf_counter() - start) / count

    def produce(self, _step: int) -> torch.Tensor:
        return self.x

    def consume(self, total: torch.Tensor) -> float:
        return float(total[-1])


def compare(case: str, size: int, own: Timer, theirs: Timer, rounds: int) -> None:
    timers = (own, theirs)
    for timer in timers:
        timer(1)
    counts = [int(SECONDS_A_SAMPLE / timer(5)) + 2 for timer in timers]
    samples = [
        [timer(count) for timer, count in zip(timers, counts, strict=True)] for _ in range(rounds)
    ]
    fast, slow = (1e6 * statistics.median(column) for column in np.transpose(samples))
    label = f"{case}, {results.size_text(size)}"
    print(f"| {label} | {fast:,.1f} | {slow:,.0f} | {slow / fast:.1f} |", flush=True)


def group_timer(actors: list[Any], backend: str) -> Timer:
    def join(_actor: Member, rank: int) -> None:
        collective.init_collective_group(len(actors), rank, backend, backend)  # type: ignore[arg-type]

    ray.get([actor.__ray_call__.remote(join, rank) for rank, actor in enumerate(actors)])
    return lambda count: max(ray.get([actor.time_group.remote(backend, count) for actor in actors]))


def graph_timer(actors: list[Any], transport: CPUCommunicator) -> Timer:
    """A step is a whole execution, from the driver and back, but the tensors stay in the actors."""
    with InputNode() as step:
        totals = allreduce.bind([actor.produce.bind(step) for actor in actors], transport=transport)
    ends = [actor.consume.bind(total) for actor, total in zip(actors, totals, strict=True)]
    graph: Any = MultiOutputNode(ends).experimental_compile()

    def timer(count: int) -> float:
        start = time.perf_counter()
        for index in range(count):
            assert ray.get(graph.execute(index), timeout=60) == [2, 2]
        return (time.perf_counter() - start) / count

    return timer


def main() -> None:
    rounds = command_line.read_rounds("adapters", __doc__)
    ray.init(log_to_driver=False, logging_level=logging.WARNING)
    # An actor can run only one graph, so there are two pairs.
    actors: list[Any] = [ray.remote(num_cpus=0)(Member).remote() for _ in range(4)]
    first, second = actors[:2], actors[2:]
    troupe.ray.register(actors)

    print("| ray.util.collective | Troupe, us | gloo, us | ratio |\n| --- |" + " ---: |" * 3)
    own, theirs = group_timer(first, "troupe"), group_timer(first, "gloo")
    for size in GROUP_SIZES:
        ray.get([actor.prepare.remote(size) for actor in first])
        compare("allreduce", size, own, theirs, rounds)

    print(
        "\n| compiled graph | Troupe, us | CPUCommunicator, us | ratio |\n| --- |" + " ---: |" * 3
    )
    own = graph_timer(first, troupe.ray.GraphCommunicator(first))
    theirs = graph_timer(second, CPUCommunicator(len(second), second))
    for size in GRAPH_SIZES:
        ray.get([actor.prepare.remote(size) for actor in actors])
        compare("allreduce", size, own, theirs, rounds)


if __name__ == "__main__":
    main()
