"""Times an allreduce of 300 gradients in a dict, beside one array of their total size.

Run it under mpirun. Every call has fresh values, and the time includes freeing the last result.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import command_line
import troupe

LEAF_COUNT = 300
# float32 matrices. The first is a LoRA adapter of rank 8 on a layer 1,024 wide.
SHAPES = {"32 KiB": (8, 1024), "16 KiB": (4, 1024), "4 KiB": (1, 1024)}
CALLS_A_ROUND = 20


class Case:
    def __init__(self, comm: troupe.Communicator, x: Any, call: Callable[[Any], Any]) -> None:
        self.comm, self.x, self.call = comm, x, call
        self.seconds: list[float] = []

    def run(self, value: float) -> None:
        leaves = list(self.x.values()) if isinstance(self.x, dict) else [self.x]
        for leaf in leaves:
            leaf[...] = value
        self.comm.barrier()
        start = time.perf_counter()
        total = self.call(self.x)
        last = (next(reversed(total.values())) if isinstance(total, dict) else total)[-1, -1]
        assert last == value * self.comm.size
        del total, last
        self.seconds.append(time.perf_counter() - start)

    def microseconds(self) -> float:
        """The median, over calls, of the slowest rank's time. The first round warms up."""
        slowest = self.comm.allreduce(np.array(self.seconds[CALLS_A_ROUND:]), "max")
        return float(1e6 * statistics.median(slowest))


def main() -> None:
    rounds = command_line.read_rounds("trees", __doc__)
    torch.set_num_threads(1)
    comm = troupe.world()
    calls: dict[str, Callable[[Any], Any]] = {
        "new": comm.allreduce,
        "`out=x`": lambda x: comm.allreduce(x, out=x),
    }
    makers: dict[str, Callable[[tuple[int, int]], Any]] = {
        "NumPy": lambda shape: np.zeros(shape, np.float32),
        "PyTorch": torch.zeros,
    }
    lines = ["| gradient | kind | result | tree, µs | one array, µs | tree / array |"]
    lines.append("| --- | --- | --- | ---: | ---: | ---: |")
    for size, (rows, columns) in SHAPES.items():
        for kind, make in makers.items():
            tree = {f"layers.{index}.weight": make((rows, columns)) for index in range(LEAF_COUNT)}
            for result, call in calls.items():
                cases = [Case(comm, x, call) for x in (tree, make((LEAF_COUNT * rows, columns)))]
                for value in range((rounds + 1) * CALLS_A_ROUND):
                    for case in cases:
                        case.run(value)
                many, one = (case.microseconds() for case in cases)
                lines.append(
                    f"| {size} | {kind} | {result} | {many:.0f} | {one:.0f} | {many / one:.2f} |"
                )
    if comm.rank == 0:
        print("\n".join(lines))


if __name__ == "__main__":
    main()
