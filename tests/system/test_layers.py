"""A folder includes only folders below it, and its files can be compiled together."""

import re
from collections import Counter

from shell import ROOT

SOURCES = {".c", ".cpp", ".h"}


def depths():
    section = (ROOT / "docs/architecture.md").read_text().split("\n## Layers\n\n")[1]
    table = section.split("\n\n")[1]
    rows = [re.findall(r"`(\S+)/`", row.split("|")[1]) for row in table.splitlines()[2:]]
    return {ROOT / folder: depth for depth, row in enumerate(rows) for folder in row}


def included_by(source):
    for name in re.findall(r'^#include [<"](.+)[>"]', source.read_text(), re.MULTILINE):
        places = (source.parent / name, ROOT / name, ROOT / "src" / name, ROOT / "include" / name)
        yield from [place.resolve() for place in places if place.is_file()][:1]


def test_every_folder_of_the_product_has_a_layer():
    folders = {each for each in (ROOT / "src").iterdir() if each.is_dir()}
    assert folders <= set(depths())


def test_includes_point_down():
    layers = depths()

    def depth_of(path):
        return next(layers[folder] for folder in path.parents if folder in layers)

    sources = [path for folder in layers for path in folder.rglob("*") if path.suffix in SOURCES]
    pairs = [(source, header) for source in sources for header in included_by(source)]
    assert len(pairs) > len(sources) > 0
    assert [
        f"{source.relative_to(ROOT)} includes {header.relative_to(ROOT)}"
        for source, header in pairs
        if depth_of(header) < depth_of(source)
    ] == []


def test_the_bodies_of_entry_points_have_distinct_names():
    """MPICH's handles are all ints, so another file's overload could be chosen silently."""
    names = Counter(
        name
        for source in (ROOT / "src/mpi").glob("*.cpp")
        for name in set(
            re.findall(r"^\w[\w:<>,*& ]* (\w+)\(Call&", source.read_text(), re.MULTILINE)
        )
    )
    assert len(names) > 200
    assert [name for name, files in names.items() if files > 1] == []
