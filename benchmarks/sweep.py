"""Looks for cliffs: places where a larger message is quicker than a smaller one."""

import statistics
from collections import defaultdict
from dataclasses import dataclass

from results import Sample, markdown, size_text, time_text

# The largest size at each offset. Large ones take most of the time, and alignment matters least.
OFFSETS = {0: 64 << 20, 8: 2 << 20, 24: 2 << 20}
LIMIT = 0.15

Curve = dict[int, float]  # Microseconds by size.


@dataclass(frozen=True, order=True)
class Cliff:
    height: float  # 0.2 if the larger is 1.2 times as quick.
    smaller: int
    larger: int


def sizes_up_to(largest: int) -> list[int]:
    """Four steps an octave, and each side of every power of two, where thresholds tend to be."""
    sizes: set[int] = set()
    for power in (1 << exponent for exponent in range(3, largest.bit_length())):
        sizes |= {power - 8, power + 8, *(power * quarters // 4 for quarters in range(4, 8))}
    return sorted(size for size in sizes if 0 < size <= largest and size % 8 == 0)


def curves_of(samples: list[Sample], fewest: int) -> dict[str, Curve]:
    """By case. A size with too few samples is left out."""
    times: dict[tuple[str, int], list[float]] = defaultdict(list)
    for sample in samples:
        times[sample.case, sample.size].append(sample.microseconds)
    curves: dict[str, Curve] = defaultdict(dict)
    for (case, size), values in sorted(times.items()):
        if len(values) >= fewest:
            curves[case][size] = statistics.median(values)
    return curves


def worst_cliff(curve: Curve) -> Cliff:
    slowest = min(curve)
    worst = Cliff(0, slowest, slowest)
    for size in sorted(curve):
        if curve[size] >= curve[slowest]:
            slowest = size
        else:
            worst = max(worst, Cliff(curve[slowest] / curve[size] - 1, slowest, size))
    return worst


def table(curves: dict[str, Curve]) -> str:
    cliffs = {name: worst_cliff(curve) for name, curve in curves.items()}
    rows = []
    for name, cliff in cliffs.items():
        curve, sizes = curves[name], (cliff.smaller, cliff.larger)
        ends = [f"{size_text(size)} in {time_text(curve[size])} µs" for size in sizes]
        rows.append([name, str(len(curve)), *ends, f"{cliff.height:.0%}"])
    text = markdown(["case", "sizes", "smaller", "larger", "cliff"], rows)
    return f"{text}\n\nWorst cliff {max(cliffs.values()).height:.0%}; the limit is {LIMIT:.0%}."
