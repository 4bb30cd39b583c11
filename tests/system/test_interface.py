"""Whatever a release has offered must keep working, so no change to it may go unnoticed."""

import pytest

from interface import LISTS, PARTS


@pytest.mark.parametrize("part", PARTS, ids=lambda part: part.__name__)
def test_the_interface_is_as_listed(prefix, part):
    if not (prefix / "bin/mpifort").exists():
        pytest.skip("the lists are those of a build with gfortran")
    listed = set((LISTS / f"{part.__name__}.txt").read_text().splitlines())
    found = set(part(prefix))
    assert sorted(listed - found) == [], "these have changed or gone; programs may depend on them"
    assert sorted(found - listed) == [], "these are new; tests/system/interface.py lists them"
