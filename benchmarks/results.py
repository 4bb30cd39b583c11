"""From the benchmark's samples to tables."""

import itertools
import math
import statistics
from collections import defaultdict
from dataclasses import dataclass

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
    if library.split(",")[0] not in banner:
        raise RuntimeError(f"the program built for {library} ran on another library: {banner}")
    return [
        Sample(library, case, int(size), *map(float, times))
        for case, size, *times in map(str.split, lines)
    ]


def far_limit(line_times: list[float]) -> float:
    """The time that best parts near from far, by Otsu's method. Infinite if all are alike."""
    logarithms = sorted(map(math.log, line_times))
    total, count = sum(logarithms), len(logarithms)
    splits = []
    for near_count, near_total in enumerate(itertools.accumulate(logarithms[:-1]), 1):
        near, far = near_total / near_count, (total - near_total) / (count - near_count)
        splits.append((near_count * (count - near_count) * (far - near) ** 2, near, far))
    _, near, far = max(splits)
    return math.exp((near + far) / 2) if far - near > math.log(FAR_FACTOR) else math.inf


def by_mood(samples: list[Sample]) -> dict[str, list[Sample]]:
    """Groups samples by how far apart the cores were, and drops those in which that changed."""
    known = [sample for sample in samples if sample.line_before and sample.line_after]
    if not known:
        return {"all samples": samples}
    limit = far_limit([time for each in known for time in (each.line_before, each.line_after)])
    near = [each for each in known if max(each.line_before, each.line_after) <= limit]
    far = [each for each in known if min(each.line_before, each.line_after) > limit]
    return {
        f"cache line {statistics.median(each.line_before for each in part):.2f} µs": part
        for part in (near, far)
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
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for sample in part:
        times[label_of(sample), sample.library].append(sample.microseconds)
    return [
        Row(label, {name: statistics.median(times[label, name]) for name in libraries})
        for label in dict.fromkeys(map(label_of, whole))
        if all(len(times[label, name]) >= fewest for name in libraries)
    ]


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


def table(rows: list[Row], unit: str = "microseconds") -> str:
    columns = [unit, *rows[0].medians]
    cells = [[row.label, *map(time_text, row.medians.values())] for row in rows]
    if len(rows[0].medians) == 1:
        return markdown(columns, cells)
    for row, line in zip(rows, cells, strict=True):
        line.append(f"{row.ratio:.2f}")
    mean = statistics.geometric_mean(min(row.ratio, LARGEST_RATIO) for row in rows)
    worst = min(rows, key=lambda row: row.ratio)
    summary = f"Geometric mean {mean:.2f}; worst {worst.ratio:.2f} ({worst.label})."
    return f"{markdown([*columns, 'ratio'], cells)}\n\n{summary}"
