"""Times an 8-byte psum under jit on two ranks, beside mpi4jax's allreduce on MPICH.

Usage: jax_psum.py BUILD_FOLDER

Both jobs stay up and take turns, so that they meet the same noise. The one that is not being timed
sleeps on a socket.
"""

import functools
import importlib
import importlib.metadata
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Client, Listener
from pathlib import Path
from typing import Any

MPI4JAX = "0.9.1.post2"
RANKS = 2
ROUNDS = 40
# The calls of a compiled function in one sample, and the sums in each call.
CASES = {"a call of a compiled function": (100, 1), "a step of `lax.scan`": (1, 10_000)}


def sum_of(library: str) -> Callable[[Any], Any]:
    if library == "mpi4jax":
        mpi = importlib.import_module("mpi4py.MPI")
        assert "MPICH" in mpi.Get_library_version()
        return functools.partial(importlib.import_module("mpi4jax").allreduce, op=mpi.SUM)
    import troupe.jax

    return functools.partial(troupe.jax.psum, comm=troupe.world())


def serve(library: str, address: str) -> None:
    """One rank. It answers the name of a case with the seconds that each sum took."""
    import jax

    psum = sum_of(library)

    def step(x: Any) -> Any:
        return psum(x) / RANKS + 1

    @functools.partial(jax.jit, static_argnums=1)
    def run(x: Any, sums: int) -> Any:
        if sums == 1:
            return step(x)
        return jax.lax.scan(lambda x, _: (step(x), None), x, length=sums)[0]

    with Client(address) as driver:
        while case := driver.recv():
            calls, sums = CASES[case]
            x = run(jax.numpy.zeros(2, "float32"), 1).block_until_ready()  # The ranks meet.
            start = time.perf_counter()
            for _ in range(calls):
                x = run(x, sums)
            x.block_until_ready()
            seconds = time.perf_counter() - start
            assert x.tolist() == [1 + calls * sums] * 2
            driver.send(seconds / (calls * sums))


def install_mpi4jax(mpich: Path) -> Path:
    """Builds it for MPICH and the installed JAX, in a folder of its own."""
    folder = mpich.parent.parent / f"mpi4jax-{MPI4JAX}-jax-{importlib.metadata.version('jax')}"
    if not folder.exists():
        compilers = {"MPICH_CC": "gcc", "MPICH_CXX": "g++", "LD_LIBRARY_PATH": f"{mpich}/lib"}
        settings = os.environ | compilers | {"MPI4JAX_BUILD_MPICC": f"{mpich}/bin/mpicc"}
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-cache-dir"]
        options = ["--no-build-isolation", f"--target={folder}", f"mpi4jax=={MPI4JAX}"]
        subprocess.run([*pip, *options], env=settings, check=True)
    return folder


def compare(build: Path) -> None:
    import conda_forge

    mpich = conda_forge.install("mpich=5")
    theirs = {"PYTHONPATH": str(install_mpi4jax(mpich)), "LD_LIBRARY_PATH": f"{mpich}/lib"}
    # Each rank of either job has one core.
    launches = {
        "troupe": (build / "bin/mpirun", "--bind-to", {"PYTHONPATH": str(build / "python")}),
        "mpi4jax": (mpich / "bin/mpiexec", "-bind-to", theirs),
    }
    jobs, ranks = [], {}
    with tempfile.TemporaryDirectory() as folder, Listener(f"{folder}/socket") as listener:
        for library, (launcher, binding, settings) in launches.items():
            rank = [sys.executable, __file__, library, listener.address]
            command = [str(word) for word in (launcher, "-n", RANKS, binding, "core", *rank)]
            jobs.append(subprocess.Popen(command, env=os.environ | settings))
            ranks[library] = [listener.accept() for _ in range(RANKS)]

    def sample(library: str, case: str) -> float:
        for each in ranks[library]:
            each.send(case)
        return float(max([each.recv() for each in ranks[library]]))

    print("| 8 bytes, in | Troupe, µs | mpi4jax on MPICH, µs | times as fast |")
    print("| --- | --- | --- | --- |")
    for case in CASES:
        rounds = [[sample(library, case) for library in launches] for _ in range(1 + ROUNDS)][1:]
        own, other = (1e6 * statistics.median(column) for column in zip(*rounds, strict=True))
        ratio = statistics.median(second / first for first, second in rounds)
        print(f"| {case} | {own:.2f} | {other:.2f} | {ratio:.2f} |", flush=True)
    for connections in ranks.values():
        for each in connections:
            each.send(None)
    for job in jobs:
        job.wait()


if __name__ == "__main__":
    if len(sys.argv) == 3:
        serve(*sys.argv[1:])
    elif len(sys.argv) == 2 and Path(sys.argv[1]).is_dir():
        compare(Path(sys.argv[1]).resolve())
    else:
        sys.exit(__doc__)
