"""Runs benchmark.c on Troupe and its peers, interleaved, and reports how they compare."""

import argparse
import statistics
import sys
from pathlib import Path

import results
from libraries import ROOT, all_libraries


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="runs of each library (default 9)")
    parser.add_argument("--plot", type=Path, default=ROOT / "build/benchmark.png")
    parser.add_argument("only", nargs="*", metavar="CASE [BYTES...]", help="time only this case")
    options = parser.parse_args()
    if options.rounds < results.FEWEST_SAMPLES:
        parser.error(f"--rounds is {options.rounds}, but must be {results.FEWEST_SAMPLES} or more")

    libraries = all_libraries()
    names = [library.name for library in libraries]
    programs = {name: ROOT / "build" / f"benchmark-{name.replace(' ', '')}" for name in names}
    for library in libraries:
        library.compile(ROOT / "benchmarks/benchmark.c", programs[library.name])

    samples: list[results.Sample] = []
    for number in range(options.rounds):
        print(f"round {number + 1} of {options.rounds}", end="\r", file=sys.stderr)
        first = number % len(libraries)
        for library in libraries[first:] + libraries[:first]:
            output = library.run(2, [str(programs[library.name]), *options.only])
            samples += results.parse(library.name, output)

    labels = list(dict.fromkeys(map(results.label_of, samples)))
    tables = {}
    for part in results.by_distance(samples):
        line = statistics.median(sample.line_microseconds for sample in part)
        title = f"While a cache line took {line:.2f} µs ({len(part) / len(samples):.0%} of samples)"
        if rows := results.rows_of(part, names, labels):
            tables[title] = rows
            print(f"\n{title}:\n\n{results.table(rows)}")
    if not tables:
        sys.exit("The machine changed too often to compare like with like; use more --rounds.")
    results.plot(tables, options.plot)
    print(f"\nThe ratio is the fastest peer's time over Troupe's. The plot is {options.plot}.")


if __name__ == "__main__":
    main()
