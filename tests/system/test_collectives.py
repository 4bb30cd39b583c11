"""Collectives as a user meets them: their memory, their explanations and their catalogue."""

import pytest

from shell import OVER_TCP, ROOT, run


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
        ("allreduce", "recursive doubling, inline"),
        ("barrier", "flat, inline"),
        ("scan", "prefix doubling"),
        ("gather", "direct, because only the two ends"),
        ("alltoall", "direct, because only the two ends"),
    ]:
        assert f"explain: {collective} on 2 ranks over shared memory: {algorithm}" in said
    assert "allreduce on 2 ranks over shared memory: flat" not in said


def test_the_catalogue_is_what_the_code_prints(prefix):
    printed = run(prefix / "bin/troupe-info", "--algorithms").stdout
    assert printed == (ROOT / "docs/algorithms.md").read_text(), (
        "run: troupe-info --algorithms > docs/algorithms.md"
    )
