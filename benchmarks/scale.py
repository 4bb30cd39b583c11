"""Starts up to 256 real ranks on this node, and counts network traffic at up to 4,096 simulated."""

import argparse
import os
import resource
import statistics
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RANKS_A_NODE = 64
MOST_PRIVATE_KIB = 4096
MOST_SECONDS = 300


def run(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True, timeout=MOST_SECONDS)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def start_real_ranks(build: Path, rank_counts: list[int], rounds: int) -> None:
    program = build / "scale"
    run(build / "bin/mpicc", "-O2", ROOT / "benchmarks/scale.c", "-o", program)
    print_heading(
        "Real ranks on one node",
        *("ranks", "start to exit, ms", "ms a rank", "private KiB", "shared KiB"),
    )
    for ranks in rank_counts:
        command = (build / "bin/mpirun", "-n", ranks, program)
        counted, private, shared = map(int, run(*command, "memory").split())
        milliseconds = []
        for _ in range(rounds):
            start = time.perf_counter()
            run(*command)
            milliseconds.append(1000 * (time.perf_counter() - start))
        median = statistics.median(milliseconds)
        print_row(ranks, f"{median:,.0f}", f"{median / ranks:.1f}", f"{private:,}", f"{shared:,}")
        if counted != ranks:
            raise SystemExit(f"the allreduce counted {counted} ranks of {ranks}")
        if private >= MOST_PRIVATE_KIB:
            raise SystemExit(f"a rank must stay under {MOST_PRIVATE_KIB} KiB of private pages")


def simulate(build: Path, node_counts: list[int]) -> None:
    program = build / "scale-simulated"
    libraries = build / "lib/troupe"
    run(
        *(os.environ.get("CXX", "c++"), "-std=c++20", "-O1", "-o", program),
        *(f"-I{ROOT / folder}" for folder in (".", "src", "tests")),
        *(ROOT / "benchmarks/scale_simulated.cpp", ROOT / "tests/support/cluster.cpp"),
        ROOT / "tests/support/memory_network.cpp",
        *(f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ltroupe-core", "-lfmt"),
    )
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # Each rank has two.
    for nodes in node_counts:
        print_heading(
            f"Simulated: {nodes * RANKS_A_NODE:,} ranks on {nodes} nodes",
            *("collective", "size, B", "rounds", "bound", "messages"),
            *("a rank's bytes", "bytes", "bound", "ratio"),
        )
        for line in run(program, nodes, RANKS_A_NODE).splitlines():
            collective, *words = line.split()
            *_, moved, fewest = counts = list(map(int, words))
            ratio = f"{moved / fewest:.2f}" if fewest else ""
            print_row(collective, *(f"{count:,}" for count in counts), ratio)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark scale", description=__doc__)
    parser.add_argument(
        "--ranks",
        type=int,
        nargs="*",
        default=[2, 8, 16, 64, 256],
        help="counts of real ranks, or none (default 2 8 16 64 256)",
    )
    parser.add_argument(
        "--nodes",
        type=int,
        nargs="*",
        default=[47, 64],
        help=f"counts of simulated nodes, each of {RANKS_A_NODE} ranks, or none (default 47 64)",
    )
    parser.add_argument("--rounds", type=int, default=9, help="timed starts of each (default 9)")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    options = parser.parse_args()
    if min([options.rounds, *options.ranks, *options.nodes]) < 1:
        parser.error("every count must be 1 or more")
    if options.ranks:
        start_real_ranks(options.build.resolve(), options.ranks, options.rounds)
    if options.nodes:
        simulate(options.build.resolve(), options.nodes)


if __name__ == "__main__":
    main()
