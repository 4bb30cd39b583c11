"""From the benchmark's samples to tables and a plot."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

# A cache line that takes this many times its best is passing between dies.
FAR_FACTOR = 2.5
FEWEST_SAMPLES = 3


@dataclass(frozen=True)
class Sample:
    library: str
    case: str
    size: int
    microseconds: float
    line_microseconds: float


@dataclass(frozen=True)
class Row:
    label: str
    medians: dict[str, float]  # By library, Troupe first.

    @property
    def ratio(self) -> float:
        own, *peers = self.medians.values()
        return min(peers) / own


def parse(library: str, output: str) -> list[Sample]:
    banner, *lines = output.splitlines()
    if library not in banner:
        raise RuntimeError(f"the program built for {library} ran on another library: {banner}")
    return [
        Sample(library, case, int(size), float(time), float(line))
        for case, size, time, line in map(str.split, lines)
    ]


def by_distance(samples: list[Sample]) -> list[list[Sample]]:
    """Splits the samples into those taken while the two cores were near, and the rest."""
    limit = FAR_FACTOR * min(sample.line_microseconds for sample in samples)
    near = [sample for sample in samples if sample.line_microseconds <= limit]
    far = [sample for sample in samples if sample.line_microseconds > limit]
    return [part for part in (near, far) if part]


def label_of(sample: Sample) -> str:
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")):
        if sample.size >= unit and sample.size % unit == 0:
            return f"{sample.case}, {sample.size // unit} {name}"
    return sample.case


def rows_of(samples: Iterable[Sample], libraries: list[str], labels: list[str]) -> list[Row]:
    """One row for each case that every library has enough samples of."""
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for sample in samples:
        times[label_of(sample), sample.library].append(sample.microseconds)
    return [
        Row(label, {name: statistics.median(times[label, name]) for name in libraries})
        for label in labels
        if all(len(times[label, name]) >= FEWEST_SAMPLES for name in libraries)
    ]


def table(rows: list[Row]) -> str:
    columns = ["microseconds", *rows[0].medians, "ratio"]
    lines = [columns, ["---", *["---:"] * (len(columns) - 1)]]
    for row in rows:
        times = [f"{time:.3g}" if time < 1000 else f"{time:.0f}" for time in row.medians.values()]
        lines.append([row.label, *times, f"{row.ratio:.2f}"])
    text = "\n".join(
        f"| {first:<20} | " + " | ".join(f"{cell:>8}" for cell in rest) + " |"
        for first, *rest in lines
    )
    # One runaway case must not carry the mean.
    mean = statistics.geometric_mean(min(row.ratio, 4) for row in rows)
    worst = min(row.ratio for row in rows)
    return f"{text}\n\nGeometric mean {mean:.2f} (a ratio counts as at most 4); worst {worst:.2f}."


def plot(tables: dict[str, list[Row]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6 * len(tables), 6), layout="constrained")
    for number, (title, rows) in enumerate(tables.items(), 1):
        axes = figure.add_subplot(1, len(tables), number)
        for position, library in enumerate(rows[0].medians):
            axes.barh(
                [index + 0.2 * position - 0.3 for index in range(len(rows))],
                [min(row.medians.values()) / row.medians[library] for row in rows],
                height=0.2,
                label=library,
            )
        axes.set_yticks(range(len(rows)), [row.label for row in rows])
        axes.invert_yaxis()
        axes.set(title=title, xlabel="speed, as a share of the fastest (longer is better)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=80)
