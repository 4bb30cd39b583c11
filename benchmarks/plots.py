"""Draws the comparison and the sweep."""

from pathlib import Path

from matplotlib.figure import Figure

import sweep
from results import LARGEST_RATIO, Row


def draw_ratios(tables: dict[str, dict[str, list[Row]]], path: Path) -> None:
    """A panel for each table, with a bar for each case and mood."""
    figure = Figure(figsize=(5.5 * len(tables), 5.5), layout="constrained")
    for number, (title, moods) in enumerate(tables.items(), 1):
        axes = figure.add_subplot(1, len(tables), number)
        fullest_first = sorted(moods.values(), key=len, reverse=True)
        labels = list(dict.fromkeys(row.label for rows in fullest_first for row in rows))
        height = 0.8 / len(moods)
        for position, (mood, rows) in enumerate(moods.items()):
            places = [labels.index(row.label) - 0.4 + (position + 0.5) * height for row in rows]
            lengths = [min(row.ratio, LARGEST_RATIO) for row in rows]
            bars = axes.barh(places, lengths, height, label=mood)
            axes.bar_label(bars, [f"{row.ratio:.1f}" for row in rows], padding=2, fontsize=7)
        axes.axvline(1, color="black", linewidth=1)
        axes.set_yticks(range(len(labels)), labels)
        axes.invert_yaxis()
        axes.set(title=title, xlim=(0, 1.1 * LARGEST_RATIO))
        axes.set_xlabel("Troupe's speed over the fastest peer's")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2, frameon=False)
    figure.savefig(path, dpi=90)


def draw_sweep(moods: dict[str, dict[str, sweep.Curve]], path: Path) -> None:
    """A panel for each mood, with the worst cliff of each curve marked."""
    figure = Figure(figsize=(7 * len(moods), 5.5), layout="constrained")
    for number, (mood, curves) in enumerate(moods.items(), 1):
        axes = figure.add_subplot(1, len(moods), number)
        for name, curve in curves.items():
            cliff = sweep.worst_cliff(curve)
            label = f"{name}: worst cliff {cliff.height:.0%}"
            (line,) = axes.plot(list(curve), list(curve.values()), linewidth=1, label=label)
            ends = [cliff.smaller, cliff.larger]
            axes.plot(ends, [curve[size] for size in ends], ".", color=line.get_color())
        axes.set_xscale("log", base=2)
        axes.set(title=mood, xlabel="bytes", ylabel="microseconds", yscale="log")
        axes.legend()
    figure.savefig(path, dpi=90)
