"""Times Troupe and its peers, interleaved, and prints how they compare.

The tables are messages and collectives (the default), more-collectives, crowded (8 to 32 ranks on
two cores), network (two hosts, as root), cluster (four hosts of four ranks, as root), start, spawn,
one-copy, one-sided, files and sweep. Cases, as in `crowded allreduce 8 64K barrier`, take the place
of a table's own. `manual` times the tables of docs/performance.md, and writes them into it.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import libraries
import performance_page
import plots
import results
import sweep
from libraries import ROOT, Library
from results import Row, Sample
from tables import CASES, TABLES, Table

TABLE_NAMES = [*TABLES, "start", "spawn", "sweep", "manual"]
PLOTTED_IN_MANUAL = ["messages-2", "collectives-2", "crowded-16"]
FOLDER = ROOT / "benchmarks"
SOURCES = {
    "benchmark": [FOLDER / "benchmark.c", *sorted(FOLDER.glob("cases/*.c"))],
    "empty": [FOLDER / "empty.c"],
    "spawn": [FOLDER / "spawn.c"],
}

Run = Callable[[], list[Sample]]


@dataclass(frozen=True)
class Comparison:
    own: Library
    with_peers: bool
    rounds: int
    folder: Path
    with_unchanged: bool = True
    rank_counts: tuple[int, ...] = ()  # In place of a table's own.
    peer_names: tuple[str, ...] = ()  # Only these, if there are any.

    @property
    def fewest_samples(self) -> int:
        """For a median. A short run is for a quick look, and makes do with fewer."""
        return min(results.FEWEST_SAMPLES, math.ceil(self.rounds / 3))

    def program(self, name: str, library: Library) -> str:
        program = self.folder / f"{name}-{library.name.split()[0].strip(',')}"
        library.compile(SOURCES[name], program)
        return str(program)

    def one_round(self, name: str, number: int, runs: list[Run]) -> list[Sample]:
        print(f"{name}: round {number + 1}", end="\r", file=sys.stderr)
        first = number % len(runs)
        return [sample for run in runs[first:] + runs[:first] for sample in run()]

    def interleave(self, name: str, runs: list[Run]) -> list[Sample]:
        return [
            each for number in range(self.rounds) for each in self.one_round(name, number, runs)
        ]

    def save(self, name: str, samples: list[Sample]) -> None:
        results.save(samples, self.folder / f"{name}.csv")

    def report(self, name: str, samples: list[Sample]) -> dict[str, list[Row]]:
        self.save(name, samples)
        case_count = len(set(map(results.label_of, samples)))
        moods = {}
        parts = results.by_mood(samples)
        if results.lacking_cases(samples, self.fewest_samples):
            parts["near and far cores mixed"] = samples
        for mood, part in parts.items():
            rows = results.rows_of(part, samples, self.fewest_samples)
            extent = f"{len(part) / len(samples):.0%} of samples"
            if len(rows) < case_count:
                extent += f", enough for only {len(rows)} of {case_count} cases"
            print(f"\n### {name}, {mood} ({extent})")
            if rows:
                moods[mood] = rows
                print(f"\n{results.table(rows)}", flush=True)
        return moods

    def placed(self, table: Table) -> list[Library]:
        own, *peers = table.place(self.own, self.with_peers)
        names = [peer.name for peer in peers]
        if unknown := [name for name in self.peer_names if name not in names]:
            sys.exit(f'--peer is "{unknown[0]}", but the peers of this table are {names}')
        return [own, *(peer for peer in peers if peer.name in (self.peer_names or names))]

    def time_table(self, name: str, cases: list[str]) -> dict[str, dict[str, list[Row]]]:
        """By title, one for each number of ranks, and then by mood."""
        table = TABLES.get(name, Table(""))
        return {
            f"{name}-{ranks}": self.time_on(ranks, f"{name}-{ranks}", table, cases)
            for ranks in self.rank_counts or table.rank_counts
        }

    def time_on(
        self, ranks: int, name: str, table: Table, cases: list[str]
    ) -> dict[str, list[Row]]:
        placed = self.placed(table)

        def run(library: Library, words: list[str]) -> list[Sample]:
            options = table.own_options.split() if library.name == self.own.name else []
            options += ["--unchanged"] * self.with_unchanged
            command = [self.program("benchmark", library), *options, *words]
            return results.parse(library.name, library.run(ranks, command))

        def runs_of(words: list[str]) -> list[Run]:
            return [partial(run, library, words) for library in placed]

        samples = self.interleave(name, runs_of(cases or table.words(ranks)))
        # Moods come by chance, so some cases need more rounds.
        for number in range(self.rounds, 2 * self.rounds - 1):
            if words := results.lacking_cases(samples, self.fewest_samples):
                samples += self.one_round(name, number, runs_of(words))
        return self.report(name, samples)

    def time_start(self) -> None:
        def run(library: Library, ranks: int, program: str) -> list[Sample]:
            began = time.perf_counter()
            library.run(ranks, [program])
            return [Sample(library.name, f"{ranks} ranks", 0, 1e6 * (time.perf_counter() - began))]

        runs: list[Run] = [
            partial(run, library, ranks, self.program("empty", library))
            for ranks, place in ((2, libraries.on_own_cores), (8, libraries.on_two_cores))
            for library in place(self.own, self.with_peers)
        ]
        self.report("start", self.interleave("start", runs))

    def time_spawn(self) -> None:
        def run(library: Library, program: str) -> list[Sample]:
            return results.parse(library.name, library.run(1, [program]))

        runs: list[Run] = [
            partial(run, library, self.program("spawn", library))
            for library in libraries.for_spawning(self.own, self.with_peers)
        ]
        self.report("spawn", self.interleave("spawn", runs))

    def write_manual(self, docs: Path, may_reuse: bool) -> None:
        page = docs / "performance.md"
        for name in performance_page.names_in(page.read_text()):
            table, _, ranks = name.rpartition("-")
            if may_reuse and (self.folder / f"{name}.csv").exists():
                continue
            if name == "start":
                self.time_start()
            elif name == "spawn":
                self.time_spawn()
            else:
                self.time_on(int(ranks), name, TABLES[table], [])
        tables = performance_page.rewrite(page, self.folder, self.fewest_samples)
        panels = {}
        for name in PLOTTED_IN_MANUAL:
            figures = tables[name]
            panels[name] = {f"{figures.cores} cores": figures.rows}
            if figures.far_rows:
                panels[name]["far cores"] = figures.far_rows
        plots.draw_ratios(panels, docs / "ratios.png")

    def time_sweep(self, cases: list[str]) -> None:
        program = self.program("benchmark", self.own)

        def run(offset: int, largest: int) -> list[Sample]:
            command = [program, "--milliseconds", "4", "--offset", str(offset)]
            for case in cases or ["ping-pong", "allreduce"]:
                command += [case, *map(str, sweep.sizes_up_to(largest))]
            samples = results.parse(self.own.name, self.own.run(2, command))
            return [replace(each, case=f"{each.case}, offset {offset}") for each in samples]

        samples = self.interleave("sweep", [partial(run, *each) for each in sweep.OFFSETS.items()])
        self.save("sweep", samples)
        moods = {}
        for mood, part in results.by_mood(samples).items():
            print(f"\n### sweep, {mood} ({len(part) / len(samples):.0%} of samples)")
            if curves := sweep.curves_of(part, self.fewest_samples):
                moods[mood] = curves
                print(f"\n{sweep.table(curves)}")
        if moods:
            plots.draw_sweep(moods, self.folder / "sweep.png")


def mistake_in(words: list[str]) -> str | None:
    """Sizes and options are left for the benchmark itself to check."""
    for place, word in enumerate(words):
        if word in TABLE_NAMES:
            if place > 0:
                return f'"{word}" is a table, and only the first word may be; time one at a time'
        elif words[0] in ("start", "spawn", "manual"):
            return f'{words[0]} takes no cases, but is followed by "{word}"'
        elif word[:1].isalpha() and word not in CASES:
            tables = f" or a table ({', '.join(TABLE_NAMES)})" if place == 0 else ""
            return f'"{word}" is not a case ({", ".join(CASES)}){tables}'
    return None


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="[TABLE] [CASE [BYTES...]]")
    parser.add_argument("--rounds", type=int, default=9, help="runs of each library (default 9)")
    parser.add_argument("--no-peers", action="store_true", help="time only Troupe")
    parser.add_argument(
        "--peer", action="append", default=[], help='time only this peer, such as "Open MPI"'
    )
    parser.add_argument("--fresh-only", action="store_true", help="leave out unchanged buffers")
    parser.add_argument(
        "--ranks", type=int, action="append", default=[], help="in place of the table's own"
    )
    parser.add_argument(
        "--reuse", action="store_true", help="for manual: time only the tables that have no samples"
    )
    parser.add_argument("--troupe", type=Path, default=ROOT / "build", help="its prefix")
    parser.add_argument(
        "--output", type=Path, default=ROOT / "build/benchmarks", help="for samples and plots"
    )
    options = parser.parse_intermixed_args()
    if options.rounds < 1:
        parser.error(f"--rounds is {options.rounds}, but must be 1 or more")
    if min(options.ranks, default=2) < 2:
        parser.error(f"--ranks is {min(options.ranks)}, but must be 2 or more")
    if options.words == ["manual"] and options.no_peers:
        parser.error("manual needs the peers; leave out --no-peers")
    if mistake := mistake_in(options.words):
        parser.error(mistake)
    folder = options.output.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    own = libraries.troupe(options.troupe.resolve())
    comparison = Comparison(
        own,
        not options.no_peers,
        options.rounds,
        folder,
        not options.fresh_only,
        tuple(options.ranks),
        tuple(options.peer),
    )

    tables = {}
    match options.words:
        case []:
            tables = comparison.time_table("messages", []) | comparison.time_table(
                "collectives", []
            )
        case ["start"]:
            comparison.time_start()
        case ["spawn"]:
            comparison.time_spawn()
        case ["manual"]:
            comparison.write_manual(ROOT / "docs", options.reuse)
        case ["sweep", *cases]:
            comparison.time_sweep(cases)
        case [name, *cases] if name in TABLES:
            tables = comparison.time_table(name, cases)
        case cases:
            comparison.time_table("cases", cases)
    if tables and all(tables.values()) and comparison.with_peers:
        plots.draw_ratios(tables, folder / "ratios.png")
    print(f"\nSamples and plots are in {folder}.", file=sys.stderr)


if __name__ == "__main__":
    main()
