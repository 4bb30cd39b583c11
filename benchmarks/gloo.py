"""Times torch.distributed on Troupe beside gloo, in the same processes. Run it under mpirun."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import command_line
import troupe

SECONDS_A_SAMPLE = 0.1

Step = Callable[[], object]


def all_to_all(group: Any, elements: int) -> Step:
    sent, received = torch.empty(elements * group.size()), torch.empty(elements * group.size())

    def step() -> None:
        sent.fill_(group.rank())
        dist.all_to_all_single(received, sent, group=group)

    step()
    assert received[::elements].tolist() == list(range(group.size()))
    return step


def training(group: Any, width: int) -> Step:
    """A whole step of four square layers on a batch of 8: forward, backward and SGD."""
    layers = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(4)))
    model = DistributedDataParallel(layers, process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    def step() -> None:
        optimizer.zero_grad()
        model(torch.randn(8, width)).square().mean().backward()
        optimizer.step()

    return step


def seconds_for(step: Step, count: int) -> float:
    """For each step, on the slowest rank."""
    troupe.world().barrier()
    start = time.perf_counter()
    for _ in range(count):
        step()
    return float(troupe.world().allreduce(time.perf_counter() - start, "max")) / count


def compare(label: str, steps: list[Step], rounds: int) -> str:
    for step in steps:
        seconds_for(step, 3)  # DDP rebuilds its buckets in the second.
    counts = [int(SECONDS_A_SAMPLE / seconds_for(step, 3)) + 2 for step in steps]
    samples = [list(map(seconds_for, steps, counts)) for _ in range(rounds)]
    own, gloo = (1e6 * statistics.median(column) for column in zip(*samples, strict=True))
    return f"| {label} | {own:,.0f} | {gloo:,.0f} | {gloo / own:.1f} |"


def main() -> None:
    rounds = command_line.read_rounds("gloo", __doc__)
    torch.set_num_threads(1)
    dist.init_process_group("troupe")
    groups = dist.group.WORLD, dist.new_group(backend="gloo")
    rows = ["| call | Troupe, us | gloo, us | ratio |", "| --- |" + " ---: |" * 3]
    for label, make, size in (
        ("`all_to_all_single`, 8 B for each rank", all_to_all, 2),
        ("`all_to_all_single`, 4 KiB for each rank", all_to_all, 1024),
        ("DDP step, 65 KiB of gradients", training, 64),
        ("DDP step, 4 MiB of gradients", training, 512),
        ("DDP step, 64 MiB of gradients", training, 2048),
    ):
        rows.append(compare(label, [make(group, size) for group in groups], rounds))
    if dist.get_rank() == 0:
        print(*rows, sep="\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
