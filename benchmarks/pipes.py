"""Times a pipe from two Ray actors to two others, beside ray.util.queue.Queue."""

import statistics
import time
from typing import Any

import numpy as np
import ray
from ray.util.queue import Queue

import command_line
import troupe.ray

SIZES = {"1 KiB": 1 << 10, "1 MiB": 1 << 20}
CAPACITY = 64 << 20
SECONDS_A_SAMPLE = 0.5


class Member:
    def produce(self, channel: Any, size: int, count: int) -> None:
        item = np.ones(size, np.uint8)
        for _ in range(count):
            channel.put(item)
        # A queue has no end, so each of the two producers sends off one of the two consumers.
        channel.put(None) if isinstance(channel, Queue) else channel.close()

    def consume(self, channel: Any) -> int:
        if not isinstance(channel, Queue):
            return sum(int(item[-1]) for item in channel)
        total = 0
        while (item := channel.get()) is not None:
            total += int(item[-1])
        return total


def items_a_second(actors: list[Any], queue: Queue | None, size: int, count: int) -> float:
    """Through a new pipe, if there is no queue. Each producer puts `count` items."""
    producers, consumers = actors[:2], actors[2:]
    channel = troupe.ray.pipe(producers, consumers, capacity=CAPACITY) if queue is None else queue
    start = time.perf_counter()
    calls = [each.consume.remote(channel) for each in consumers]
    calls += [each.produce.remote(channel, size, count) for each in producers]
    taken = ray.get(calls)[:2]
    seconds = time.perf_counter() - start
    assert sum(taken) == 2 * count
    return 2 * count / seconds


def main() -> None:
    rounds = command_line.read_rounds("pipes", __doc__)
    ray.init(log_to_driver=False)
    actors: list[Any] = [ray.remote(num_cpus=0)(Member).remote() for _ in range(4)]
    print("| item | pipe, items/s | Queue, items/s | pipe, MB/s | Queue, MB/s | pipe / Queue |")
    print("| --- |" + " ---: |" * 5)
    for label, size in SIZES.items():
        queues = [None, Queue(CAPACITY // size, {"num_cpus": 0})]
        counts = [20, 20]
        for _ in range(3):  # Warms up, and finds how many items make a sample.
            counts = [
                int(items_a_second(actors, queue, size, count) * SECONDS_A_SAMPLE / 2) + 20
                for queue, count in zip(queues, counts, strict=True)
            ]
        samples = [
            [
                items_a_second(actors, queue, size, count)
                for queue, count in zip(queues, counts, strict=True)
            ]
            for _ in range(rounds)
        ]
        own, theirs = map(statistics.median, zip(*samples, strict=True))
        print(f"| {label} | {own:,.0f} | {theirs:,.0f} | {own * size / 1e6:,.1f} |", end=" ")
        print(f"{theirs * size / 1e6:,.1f} | {own / theirs:.1f} |", flush=True)


if __name__ == "__main__":
    main()
