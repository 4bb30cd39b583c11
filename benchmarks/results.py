"""From the benchmark's samples to tables."""

import csv
import itertools
import math
import statistics
from collections import defaultdict
from dataclasses import astuple, dataclass, fields
from pathlib import Path

FEWEST_SAMPLES = 3
# Cache lines that take this many times as long as others are passing between dies.
FAR_FACTOR = 2
# A mood with less than this share of the samples is not worth waiting for.
COMMON_SHARE = 0.25
# One runaway case must not carry a mean.
LARGEST_RATIO = 4


@dataclass(frozen=True)
class Sample:
    library: str
    case: str
    size: int
    microseconds: float
    line_before: float = 0  # Microseconds for a cache line to pass; 0 if not known.
    line_after: float = 0
    is_fresh: bool = True  # Or the buffers were unchanged.


@dataclass(frozen=True)
class Row:
    label: str
    medians: dict[str, float]  # With fresh data. By library, Troupe first.
    unchanged: "Row | None" = None  # The same case with unchanged buffers.

    @property
    def ratio(self) -> float:
        own, *peers = self.medians.values()
        return min(peers) / own


def parse(library: str, output: str) -> list[Sample]:
    banner, *lines = output.splitlines()
    if library.split(",")[0] not in banner:
        raise RuntimeError(f"the program built for {library} ran on another library: {banner}")
    return [
        Sample(library, case, int(size), float(time), float(before), float(after), data == "fresh")
        for case, size, data, time, before, after in map(str.split, lines)
    ]


def save(samples: list[Sample], path: Path) -> None:
    with path.open("w") as file:
        columns = [field.name for field in fields(Sample)]
        csv.writer(file, lineterminator="\n").writerows([columns, *map(astuple, samples)])


def load(path: Path) -> list[Sample]:
    _, *lines = csv.reader(path.read_text().splitlines())
    return [
        Sample(library, case, int(size), float(time), float(before), float(after), fresh == "True")
        for library, case, size, time, before, after, fresh in lines
    ]


def with_line_times(samples: list[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.line_before and sample.line_after]


def far_limit(samples: list[Sample]) -> float:
    """The line time that best parts near from far, by Otsu's method. Infinite if all are alike."""
    known = with_line_times(samples)
    if not known:
        return math.inf
    logarithms = sorted(
        math.log(time) for each in known for time in (each.line_before, each.line_after)
    )
    total, count = sum(logarithms), len(logarithms)
    splits = []
    for near_count, near_total in enumerate(itertools.accumulate(logarithms[:-1]), 1):
        near, far = near_total / near_count, (total - near_total) / (count - near_count)
        splits.append((near_count * (count - near_count) * (far - near) ** 2, near, far))
    _, near, far = max(splits)
    return math.exp((near + far) / 2) if far - near > math.log(FAR_FACTOR) else math.inf


def near_and_far(samples: list[Sample], limit: float) -> tuple[list[Sample], list[Sample]]:
    """Leaves out the samples during which the distance between the cores changed."""
    known = with_line_times(samples)
    return (
        [each for each in known if max(each.line_before, each.line_after) <= limit],
        [each for each in known if min(each.line_before, each.line_after) > limit],
    )


def by_mood(samples: list[Sample]) -> dict[str, list[Sample]]:
    """Groups samples by how far apart the cores were."""
    if not with_line_times(samples):
        return {"all samples": samples}
    return {
        f"cache line {statistics.median(each.line_before for each in part):.2f} µs": part
        for part in near_and_far(samples, far_limit(samples))
        if part
    }


def size_text(size: int) -> str:
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def label_of(sample: Sample) -> str:
    return f"{sample.case}, {size_text(sample.size)}" if sample.size else sample.case


def rows_of(part: list[Sample], whole: list[Sample], fewest: int = FEWEST_SAMPLES) -> list[Row]:
    """One row for each case that every library has enough samples of in this part of the run."""
    libraries = dict.fromkeys(sample.library for sample in whole)
    times: dict[tuple[str, bool, str], list[float]] = defaultdict(list)
    for sample in part:
        times[label_of(sample), sample.is_fresh, sample.library].append(sample.microseconds)

    def row_of(label: str, is_fresh: bool) -> Row | None:
        by_library = {name: times[label, is_fresh, name] for name in libraries}
        if min(map(len, by_library.values())) < fewest:
            return None
        medians = {name: statistics.median(each) for name, each in by_library.items()}
        return Row(label, medians, row_of(label, False) if is_fresh else None)

    return [row for label in dict.fromkeys(map(label_of, whole)) if (row := row_of(label, True))]


def lacking_cases(samples: list[Sample], fewest: int) -> list[str]:
    """The benchmark's arguments for the cases that have no row in a common mood."""
    complete = [
        {row.label for row in rows_of(part, samples, fewest)}
        for part in by_mood(samples).values()
        if len(part) >= COMMON_SHARE * len(samples)
    ]
    words = []
    for label, sample in {label_of(sample): sample for sample in samples}.items():
        if not all(label in labels for labels in complete):
            words += [sample.case, str(sample.size)] if sample.size else [sample.case]
    return words


def markdown(columns: list[str], rows: list[list[str]]) -> str:
    lines = [columns, ["---", *["---:"] * (len(columns) - 1)], *rows]
    first_width, *widths = (max(map(len, cells)) for cells in zip(*lines, strict=True))
    return "\n".join(
        f"| {' | '.join([first.ljust(first_width), *map(str.rjust, rest, widths)])} |"
        for first, *rest in lines
    )


def time_text(time: float) -> str:
    return f"{time:.3g}" if time < 100 else f"{time:,.0f}"


def mean_ratio(rows: list[Row]) -> float:
    return statistics.geometric_mean(min(row.ratio, LARGEST_RATIO) for row in rows)


def summary(rows: list[Row]) -> str:
    worst = min(rows, key=lambda row: row.ratio)
    return f"mean {mean_ratio(rows):.2f}; worst {worst.ratio:.2f} ({worst.label})."


def cells_of(rows: list[Row], unit: str) -> tuple[list[str], list[list[str]]]:
    """A table's headings and lines. Unchanged buffers get a ratio, or with no peers a time."""
    has_peers = len(rows[0].medians) > 1
    unchanged = [row.unchanged for row in rows if row.unchanged]

    def last_cell(row: Row) -> str:
        return f"{row.ratio:.2f}" if has_peers else time_text(*row.medians.values())

    columns = [unit, *rows[0].medians, *["ratio"] * has_peers, *["unchanged"] * bool(unchanged)]
    cells = [[row.label, *map(time_text, row.medians.values())] for row in rows]
    for row, line in zip(rows, cells, strict=True):
        if has_peers:
            line.append(last_cell(row))
        if unchanged:
            line.append(last_cell(row.unchanged) if row.unchanged else "")
    return columns, cells


def table(rows: list[Row], unit: str = "microseconds") -> str:
    text = markdown(*cells_of(rows, unit))
    if len(rows[0].medians) > 1:
        text += f"\n\nGeometric {summary(rows)}"
        if unchanged := [row.unchanged for row in rows if row.unchanged]:
            text += f"\nWith unchanged buffers: {summary(unchanged)}"
    return text
