"""Runs the suites of tests/python/actors, each as a driver on Ray."""

import pytest

import ray_cluster
import rigs
from manual import python_of
from shell import PYTEST, ROOT

SUITES = ROOT / "tests/python/actors"


@pytest.fixture(scope="module")
def cluster(build):
    with (ray_cluster.two_nodes if rigs.has_root() else ray_cluster.one_node)(build) as made:
        yield made


# Starting a driver and its actors takes seconds, so these share them. Pipes leave threads behind,
# with which the first set would find no deadlock.
SHARING = [
    ["test_worlds.py", "test_departures.py", "test_faults.py"],
    ["test_resharding.py", "test_pipes.py", "test_elastic_pipes.py"],
]
ALONE = {path.name for path in SUITES.glob("*_*.py")}.difference(*SHARING)


@pytest.mark.parametrize(
    "suites",
    [
        pytest.param(names, marks=[pytest.mark.slow] * names[0].startswith("slow_"))
        for names in SHARING + [[name] for name in sorted(ALONE)]
    ],
    ids=" ".join,
)
def test_suites(cluster, suites, mpich, tmp_path):
    command = [*PYTEST, f"--basetemp={tmp_path}", *(SUITES / name for name in suites)]
    cluster.run(*command, env={"MPICH_PREFIX": mpich}, timeout=300 * len(suites))


def test_the_actors_guide(cluster):
    cluster.python(python_of("docs/actors.md"), timeout=120)
