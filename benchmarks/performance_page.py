"""Writes saved samples into the tables of the manual's page on performance.

In the page, a line such as `<!-- table: messages-2 -->` is followed by a blank line and the table
for the samples in messages-2.csv. The table `summary` has a row for each of those.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import results
from results import Row, Sample

MARKED_TABLE = re.compile(r"(<!-- table: (\S+) -->\n\n)(?:\|.*\n)*")
HEADING = re.compile(r"^#+ (.*)$", re.MULTILINE)
SUMMARY = "summary"


@dataclass(frozen=True)
class Figures:
    cores: str  # How far apart they were for `rows`: near, far or mixed.
    rows: list[Row]
    far_rows: list[Row]  # Empty unless `rows` are for near cores, and every case has both.


def names_in(page: str) -> list[str]:
    return [name for _, name in MARKED_TABLE.findall(page) if name != SUMMARY]


def figures_of(samples: list[Sample], limit: float, fewest: int) -> Figures:
    """For near cores if every case has enough such samples, or else far ones, or else all."""
    mixed = results.rows_of(samples, samples, 1)
    near, far = (
        rows if len(rows := results.rows_of(part, samples, fewest)) == len(mixed) else []
        for part in results.near_and_far(samples, limit)
    )
    if near:
        return Figures("near", near, far)
    return Figures("far", far, []) if far else Figures("mixed", mixed, [])


def table_of(figures: Figures) -> str:
    columns, cells = results.cells_of(figures.rows, f"µs, {figures.cores} cores")
    if figures.far_rows:
        columns.append("far")
        for line, row in zip(cells, figures.far_rows, strict=True):
            line.append(f"{row.ratio:.2f}")
    return results.markdown(columns, cells)


def summary_of(page: str, tables: dict[str, Figures]) -> str:
    def title(name: str) -> str:
        heading = HEADING.findall(page[: page.index(f"<!-- table: {name} -->")])[-1]
        anchor = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
        ranks = name.rpartition("-")[2]
        return f"[{heading}](#{anchor})" + (f", {ranks} ranks" if ranks.isdigit() else "")

    def mean_and_worst(rows: list[Row]) -> list[str]:
        if not rows:
            return ["", ""]
        return [f"{results.mean_ratio(rows):.2f}", f"{min(row.ratio for row in rows):.2f}"]

    columns = ["table", "cores", "mean", "worst", "unchanged, mean", "worst", "far, mean", "worst"]
    lines = [
        [
            title(name),
            figures.cores,
            *mean_and_worst(figures.rows),
            *mean_and_worst([row.unchanged for row in figures.rows if row.unchanged]),
            *mean_and_worst(figures.far_rows),
        ]
        for name, figures in tables.items()
    ]
    return results.markdown(columns, lines)


def rewrite(path: Path, folder: Path, fewest: int) -> dict[str, Figures]:
    page = path.read_text()
    samples = {name: results.load(folder / f"{name}.csv") for name in names_in(page)}
    # One limit for all, since the cores may have stayed far throughout some table.
    limit = results.far_limit([sample for each in samples.values() for sample in each])
    tables = {name: figures_of(each, limit, fewest) for name, each in samples.items()}
    texts = {name: table_of(figures) for name, figures in tables.items()}
    texts[SUMMARY] = summary_of(page, tables)
    path.write_text(MARKED_TABLE.sub(lambda found: f"{found[1]}{texts[found[2]]}\n", page))
    return tables
