"""Times two Ray actors from the inside, beside Ray's gloo backend and its object store."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import ray
from ray.util import collective
from ray.util.collective.types import Backend

import command_line
import conda_forge
import results
import troupe
import troupe.ray
from libraries import Library

SIZES = (8, 1 << 20, 64 << 20)
SECONDS_A_SAMPLE = 0.15

# The same loop as Member's, for mpi4py on MPICH.
MPI4PY_PROGRAM = """
import time, numpy
from mpi4py import MPI
comm, x, out = MPI.COMM_WORLD, numpy.ones(2, "float32"), numpy.zeros(2, "float32")
step = lambda: comm.Allreduce(x, out)
for count in (1000, 100_000):
    start = time.perf_counter()
    for _ in range(count):
        step()
assert out[0] == 2 and "MPICH" in MPI.Get_library_version()
if comm.rank == 0:
    print((time.perf_counter() - start) / count * 1e6)
"""


class Member:
    def __init__(self, rank: int) -> None:
        self.rank = rank
        self.partner: Any = None

    def meet(self, partner: Any) -> None:
        self.partner = partner
        collective.init_collective_group(2, self.rank, Backend("gloo"), "gloo")

    def prepare(self, size: int) -> None:
        self.x, self.out = np.ones(size // 4, np.float32), np.zeros(size // 4, np.float32)

    def echo(self, x: Any, adds: bool) -> Any:
        return np.add(x, self.x, out=self.out) if adds else x

    def _step(self, library: str, case: str) -> Callable[[], object]:
        """An allreduce, or a message there and back."""
        comm, x, out, other = troupe.world(), self.x, self.out, 1 - self.rank
        if library == "object store":
            return lambda: np.copyto(out, ray.get(self.partner.echo.remote(x, case == "allreduce")))
        if case == "allreduce" and library == "Troupe":
            return lambda: comm.allreduce(x, out=out)
        if case == "allreduce":  # Only in place, which saves it a copy. Zeros do not overflow.
            zeros = np.zeros_like(x)
            return lambda: collective.allreduce(zeros, library)
        if library == "Troupe" and self.rank == 0:
            return lambda: (comm.send(x, other), comm.recv(other, out=out))  # type: ignore[func-returns-value]
        if library == "Troupe":
            return lambda: comm.send(comm.recv(other, out=out), other)
        if self.rank == 0:
            return lambda: (
                collective.send(x, other, library),
                collective.recv(out, other, library),
            )
        return lambda: (collective.recv(out, other, library), collective.send(out, other, library))

    def time(self, library: str, case: str, count: int) -> float:
        step = self._step(library, case)
        self.out[-1] = 0
        step()
        start = time.perf_counter()
        for _ in range(count):
            step()
        seconds = (time.perf_counter() - start) / count
        if case == "send" or library in ("Troupe", "object store"):
            assert self.out[-1] == (1 if case == "send" else 2)
        return seconds / 2 if case == "send" else seconds


def time_calls(actors: list[Any], rounds: int) -> None:
    def time_once(library: str, case: str, count: int) -> float:
        # With the object store, the second only answers.
        callers = actors[:1] if library == "object store" else actors
        return float(ray.get([each.time.remote(library, case, count) for each in callers])[0])

    mpich = conda_forge.install("mpich=5")
    settings = {"MPI4PY_LIBMPI": f"{mpich}/lib/libmpi.so.12", "UCX_TLS": "self,sm"}
    mpi4py = Library("mpi4py", mpich, mpich, "mpi", "-hosts localhost -bind-to core", settings)
    libraries = ["Troupe", "gloo", "object store"]
    print(f"| case | {' | '.join(libraries)} | gloo / Troupe | object store / Troupe |")
    print("| --- |" + " ---: |" * 5)
    beside_mpi4py: list[tuple[float, float]] = []
    for size in SIZES:
        ray.get([each.prepare.remote(size) for each in actors])
        for case in ("allreduce", "send"):
            counts = {
                name: int(SECONDS_A_SAMPLE / min(time_once(name, case, 3) for _ in range(3))) + 2
                for name in libraries
            }
            times: dict[str, list[float]] = {name: [] for name in libraries}
            for _ in range(rounds):
                for name in libraries:
                    times[name].append(1e6 * time_once(name, case, counts[name]))
                if (case, size) == ("allreduce", 8):
                    theirs = float(mpi4py.run(2, [sys.executable, "-c", MPI4PY_PROGRAM]))
                    beside_mpi4py.append((times["Troupe"][-1], theirs))
            own, gloo, store = (statistics.median(times[name]) for name in libraries)
            label = f"{case}, {results.size_text(size)}"
            print(f"| {label} | {own:,.2f} | {gloo:,.0f} | {store:,.0f} |", end=" ")
            print(f"{gloo / own:.1f} | {store / own:.1f} |", flush=True)
    own, theirs = map(statistics.median, zip(*beside_mpi4py, strict=True))
    print(f"\nAllreduce of 8 B: {own:.2f}, and with mpi4py on MPICH {theirs:.2f}. All in us.")


def ask_all(actors: list[Any], function: Callable[[], Any]) -> list[Any]:
    return list(ray.get([each.__ray_call__.remote(lambda _: function()) for each in actors]))


def time_forming(actors: list[Any], rounds: int) -> None:
    times = []
    for turn in range(rounds):
        start = time.perf_counter()
        with troupe.ray.form_world(actors, str(turn)):
            times.append(time.perf_counter() - start)
    print(
        f"Forming a world of 8: {times[0]:.3f} s at first, then {statistics.median(times):.3f} s."
    )


def time_reforming(actors: list[Any], spare: Any, rounds: int) -> None:
    """Each reform drops rank 0, moves the others down, and adds the actor that was left out."""

    def exchange() -> int:
        comm = troupe.world()
        return int(comm.alltoall(np.ones(comm.size)).sum())

    times = []
    with troupe.ray.form_world(actors) as world:
        for _ in range(rounds + 1):
            ask_all(world.actors, exchange)  # So that there are connections to keep and to close.
            members, spare = [*world.actors[1:], spare], world.actors[0]
            start = time.perf_counter()
            world.reform(members)
            times.append(1e3 * (time.perf_counter() - start))
        assert ask_all(world.actors, exchange) == [len(actors)] * len(actors)
    first, *later = times
    print(
        f"Reforming a world of 8: {statistics.median(later):.1f} ms, and at most {max(later):.1f}. "
        f"With a newcomer that has yet to import Troupe, {first:.1f} ms."
    )


def main() -> None:
    rounds = command_line.read_rounds("actors", __doc__)
    ray.init(log_to_driver=False)
    actors: list[Any] = [ray.remote(Member).remote(rank) for rank in range(2)]
    ray.get([actors[rank].meet.remote(actors[1 - rank]) for rank in range(2)])
    with troupe.ray.form_world(actors):
        time_calls(actors, rounds)
    idle: list[Any] = [ray.remote(num_cpus=0)(type("Idle", (), {})).remote() for _ in range(9)]
    ask_all(idle, os.getpid)
    time_forming(idle[:8], rounds)
    time_reforming(idle[:8], idle[8], rounds)


if __name__ == "__main__":
    main()
