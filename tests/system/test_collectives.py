"""Collectives as a user meets them: their memory, their explanations and their catalogue."""

import re

import pytest

from shell import OVER_TCP, ROOT, run

NOT_SAME = 40  # MPI_ERR_NOT_SAME


@pytest.mark.parametrize(
    ("name", "ranks", "node_size"),
    [("large_reductions", 2, 1), ("large_reductions", 3, 2), ("strided_exchange", 2, 1)],
)
def test_large_data_between_nodes_takes_bounded_memory(mpirun, compiled, name, ranks, node_size):
    program = compiled(f"tests/system/{name}.c")
    settings = OVER_TCP | {"TROUPE_NODE_SIZE": node_size}
    lines = run(mpirun, "-n", ranks, program, env=settings, timeout=180).stdout.splitlines()
    assert len(lines) == ranks
    for extra_mib, faults in (map(int, line.split()) for line in lines):
        assert extra_mib <= 32
        assert faults < 1000  # One segment has more pages than this.


def test_explain_names_what_runs(mpirun, compiled):
    program = compiled("tests/system/small_collectives.c")
    said = run(mpirun, "-n", 2, program, env={"TROUPE_EXPLAIN": 1}).stderr
    for collective, algorithm in [
        ("allreduce", "recursive doubling"),
        ("barrier", "recursive doubling"),
        *((each, "shared area") for each in ("allreduce", "barrier", "scan", "gather", "alltoall")),
    ]:
        assert f"explain: {collective} on 2 ranks over shared memory: {algorithm}" in said


def test_an_algorithm_can_be_forced(mpirun, compiled):
    program = compiled("tests/system/small_collectives.c")
    rules = "allreduce:-4=ring, allreduce=halving, barrier=shared, scan:1K-=doubling"
    settings = {"TROUPE_EXPLAIN": 1, "TROUPE_ALGORITHMS": rules}
    said = run(mpirun, "-n", 2, program, env=settings).stderr
    choices = re.findall(r"(allreduce|barrier|scan) on 2 ranks.*: (.*), because (\w+)", said)
    assert sorted(choices) == [
        ("allreduce", "ring", "TROUPE_ALGORITHMS"),
        ("barrier", "shared area", "TROUPE_ALGORITHMS"),
        ("scan", "shared area", "the"),
    ]


def test_a_bad_rule_is_reported_once(mpirun, compiled):
    program = compiled("tests/system/small_collectives.c")
    said = run(mpirun, "-n", 2, program, env={"TROUPE_ALGORITHMS": "bcast=ring"}, status=1).stderr
    assert said.count('"ring" is not an algorithm for bcast; use one of shared, tree') == 1


def test_ranks_that_force_different_algorithms_are_told(mpirun, compiled):
    program = compiled("tests/system/small_collectives.c")
    forced = ["env", "TROUPE_ALGORITHMS=allreduce=ring", program]
    said = run(mpirun, "-n", 1, program, ":", "-n", 1, *forced, status=NOT_SAME).stderr
    assert "rank 1 has TROUPE_ALGORITHMS=allreduce=ring but rank 0 has no TROUPE_ALGORITHMS" in said


def test_the_catalogue_is_what_the_code_prints(prefix):
    printed = run(prefix / "bin/troupe-info", "--algorithms").stdout
    assert printed == (ROOT / "docs/algorithms.md").read_text(), (
        "run: troupe-info --algorithms > docs/algorithms.md"
    )
