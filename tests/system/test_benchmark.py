import pytest

import compare
import libraries
import plots
import results
import sweep
from shell import ROOT, run

SIZED_CASES = ["ping-pong", "strided", "stream", "allreduce", "broadcast", "allgather", "alltoall"]
SIZED_CASES += ["put", "get", "fetch-and-op", "write-all"]


@pytest.fixture(scope="module")
def program(prefix):
    sources = [ROOT / "benchmarks" / name for name in compare.SOURCES["benchmark"]]
    run(prefix / "bin/mpicc", "-O2", *sources, "-o", prefix.parent / "benchmark")
    return prefix.parent / "benchmark"


@pytest.mark.parametrize(("ranks", "options"), [(2, "--alloc-mem"), (3, "--offset 24")])
def test_the_benchmark_runs_and_checks_every_case(mpirun, program, ranks, options):
    cases = " ".join(f"{case} 8 3000 64K" for case in SIZED_CASES) + " reverse barrier comm-split"
    output = run(
        mpirun, "-n", ranks, program, *f"--milliseconds 1 {options} {cases}".split()
    ).stdout
    labels = set(map(results.label_of, results.parse("Troupe", output)))
    assert len(labels) == 3 * len(SIZED_CASES) + 3
    assert {"stream, 64 KiB", "allreduce, 3000 B", "barrier"} <= labels
    with pytest.raises(RuntimeError, match="another library"):
        results.parse("MPICH", output)


@pytest.mark.parametrize("words", ["", "gossip", "stream 12", "stream 8G", "--offset"])
def test_the_benchmark_explains_its_arguments(mpirun, program, words):
    assert "usage: benchmark" in run(mpirun, "-n", 2, program, *words.split(), status=1).stderr


def test_a_comparison_prints_tables_and_keeps_its_samples(prefix, tmp_path, capsys):
    comparison = compare.Comparison(libraries.troupe(prefix), False, 1, tmp_path)
    comparison.time_table("crowded", ["barrier"])
    comparison.time_start()
    assert "| 8 ranks " in capsys.readouterr().out
    assert "Troupe,barrier,0," in (tmp_path / "crowded.csv").read_text()


def samples(library, time, before, after, count=3):
    return [results.Sample(library, "case", 1024, time, before, after)] * count


def test_like_is_compared_with_like(tmp_path):
    steady = samples("us", 1, 0.05, 0.04) + samples("them", 8, 0.06, 0.07)
    changed, unknown = samples("us", 5, 0.05, 0.3, 4), samples("us", 5, 0, 0.05, 4)
    freak = samples("them", 8, 0.01, 0.05, 1)
    moods = results.by_mood(steady + changed + unknown + freak + samples("us", 9, 0.3, 0.25))
    near, far = moods.values()
    assert near == steady + freak
    (row,) = results.rows_of(near, steady)
    assert row.ratio == 8
    assert "Geometric mean 4.00; worst 8.00" in results.table([row])
    assert results.rows_of(far, steady) == []
    assert results.lacking_cases(near + far, 3) == ["case", "1024"]
    assert results.lacking_cases(near + far[:1], 3) == []
    assert list(results.by_mood(steady).values()) == [steady]
    plots.draw_ratios({"title": {"near": [row]}}, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_cliff_is_measured_from_the_slowest_smaller_size(tmp_path):
    assert sweep.worst_cliff({8: 1, 16: 1, 24: 5}).height == 0
    curve = {8: 1, 16: 3, 24: 2.5, 32: 2, 40: 9, 48: 8}
    assert sweep.worst_cliff(curve) == sweep.Cliff(0.5, smaller=16, larger=32)
    assert "Worst cliff 50%" in sweep.table({"case": curve})
    plots.draw_sweep({"near": {"case": curve}}, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_the_sweep_straddles_powers_of_two():
    assert sweep.sizes_up_to(256)[-7:] == [128, 136, 160, 192, 224, 248, 256]


def test_two_tables_are_refused():
    assert "is a table" in compare.mistake_in(["one-sided", "files"])
