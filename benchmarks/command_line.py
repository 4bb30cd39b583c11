"""The command line that the benchmarks of the Python package share."""

import argparse

from results import FEWEST_SAMPLES


def read_rounds(benchmark: str, description: str | None) -> int:
    parser = argparse.ArgumentParser(f"scripts/benchmark {benchmark}", description=description)
    parser.add_argument("--rounds", type=int, default=9, help="runs of each (default 9)")
    rounds: int = parser.parse_args().rounds
    if rounds < FEWEST_SAMPLES:
        parser.error(f"--rounds is {rounds}, but must be {FEWEST_SAMPLES} or more")
    return rounds
