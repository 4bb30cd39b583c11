import pytest

import results
from shell import ROOT, run


def test_the_benchmark_runs_and_checks_every_case(prefix, mpirun, tmp_path):
    run(prefix / "bin/mpicc", "-O2", ROOT / "benchmarks/benchmark.c", "-o", tmp_path / "benchmark")
    output = run(mpirun, "-n", 2, tmp_path / "benchmark").stdout
    assert len({results.label_of(sample) for sample in results.parse("Troupe", output)}) == 13
    with pytest.raises(RuntimeError, match="another library"):
        results.parse("MPICH", output)


def test_like_is_compared_with_like(tmp_path):
    def samples(library, time, line):
        return [results.Sample(library, "case", 1024, time, line)] * 3

    near, far = results.by_distance(
        samples("us", 1, 0.05) + samples("them", 2, 0.06) + samples("us", 9, 0.3)
    )
    (row,) = results.rows_of(near, ["us", "them"], ["case, 1 KiB"])
    assert row.ratio == 2
    assert "Geometric mean 2.00" in results.table([row])
    assert results.rows_of(far, ["us", "them"], ["case, 1 KiB"]) == []
    results.plot({"title": [row]}, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
