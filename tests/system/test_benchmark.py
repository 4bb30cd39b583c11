import pytest

import compare
import libraries
import performance_page
import plots
import results
import sweep
import tables
from shell import ROOT, run

UNSIZED_CASES = ["reverse", "barrier", "comm-split"]
SIZED_CASES = [case for case in tables.CASES if case not in UNSIZED_CASES]


@pytest.fixture(scope="module")
def program(prefix):
    sources = compare.SOURCES["benchmark"]
    run(prefix / "bin/mpicc", "-O2", *sources, "-o", prefix.parent / "benchmark")
    return prefix.parent / "benchmark"


@pytest.mark.parametrize(("ranks", "options"), [(2, "--alloc-mem"), (3, "--offset 24")])
def test_the_benchmark_runs_and_checks_every_case(mpirun, program, ranks, options):
    cases = [f"{case} 8 3000 64K" for case in SIZED_CASES] + UNSIZED_CASES
    words = f"--milliseconds 1 --unchanged {options} {' '.join(cases)}".split()
    output = run(mpirun, "-n", ranks, program, *words).stdout
    parsed = results.parse("Troupe", output)
    labels = set(map(results.label_of, parsed))
    assert len(labels) == 3 * len(SIZED_CASES) + len(UNSIZED_CASES)
    assert [each.is_fresh for each in parsed] == [True, False] * len(labels)
    assert {"stream, 64 KiB", "allreduce, 3000 B", "barrier"} <= labels
    with pytest.raises(RuntimeError, match="another library"):
        results.parse("MPICH", output)


def test_every_case_is_in_a_table(mpirun, program):
    usage = run(mpirun, "-n", 2, program, status=1).stderr
    assert sorted(usage.split("one of:")[1].splitlines()[0].split()) == tables.CASES


# A library that gives the right answer once, and then leaves the buffer as it is.
STALE_ALLGATHER = """
#include <mpi.h>
int MPI_Allgather(const void* in, int n, MPI_Datatype t, void* out, int m, MPI_Datatype u,
                  MPI_Comm comm) {
  static int calls;
  return calls++ == 0 ? PMPI_Allgather(in, n, t, out, m, u, comm) : PMPI_Barrier(comm);
}
"""


def test_a_stale_result_is_noticed(prefix, mpirun, tmp_path):
    (tmp_path / "stale.c").write_text(STALE_ALLGATHER)
    program = tmp_path / "stale"
    run(prefix / "bin/mpicc", *compare.SOURCES["benchmark"], tmp_path / "stale.c", "-o", program)
    for size in 8, 1024:  # The scalar loop, and the vector loop.
        assert "wrong result" in run(mpirun, "-n", 2, program, "allgather", size, status=1).stderr


@pytest.mark.parametrize("words", ["", "gossip", "stream 12", "stream 8G", "--offset"])
def test_the_benchmark_explains_its_arguments(mpirun, program, words):
    assert "usage: benchmark" in run(mpirun, "-n", 2, program, *words.split(), status=1).stderr


def test_a_comparison_prints_tables_and_keeps_its_samples(prefix, tmp_path, capsys):
    comparison = compare.Comparison(libraries.troupe(prefix), False, 1, tmp_path, rank_counts=(8,))
    comparison.time_table("crowded", ["barrier"])
    comparison.time_start()
    assert "| 8 ranks " in capsys.readouterr().out
    assert "Troupe,barrier,0," in (tmp_path / "crowded-8.csv").read_text()


def test_a_larger_machine_is_filled_within_its_memory():
    assert tables.rank_counts_for(1) == tables.rank_counts_for(2) == (2,)
    assert tables.rank_counts_for(24) == (2, 4, 8, 16, 24)
    assert tables.part_sizes(16, cores=2)[-1] == 1 << 20
    assert tables.part_sizes(32, cores=2)[-1] == 256 << 10
    assert tables.part_sizes(512, cores=512)[-1] == 256 << 10


def samples(library, time, before, after, count=3, is_fresh=True):
    return [results.Sample(library, "case", 1024, time, before, after, is_fresh)] * count


def test_fresh_data_is_the_headline_and_unchanged_buffers_a_column():
    fresh = samples("us", 2, 0, 0) + samples("them", 3, 0, 0)
    both = fresh + samples("us", 1, 0, 0, is_fresh=False) + samples("them", 2, 0, 0, is_fresh=False)
    text = results.table(results.rows_of(both, both))
    assert text.splitlines()[2].replace(" ", "") == "|case,1KiB|2|3|1.50|2.00|"
    assert "Geometric mean 1.50" in text
    assert "unchanged" not in results.table(results.rows_of(fresh, fresh))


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


def test_saved_samples_are_written_into_the_page(tmp_path):
    near = samples("us", 1, 0.05, 0.05) + samples("them", 2, 0.05, 0.05)
    far = samples("us", 4, 0.25, 0.25) + samples("them", 6, 0.25, 0.25)
    results.save(near + far, tmp_path / "both-2.csv")
    results.save(far, tmp_path / "far-8.csv")
    page = tmp_path / "page.md"
    page.write_text(
        "<!-- table: summary -->\n\n\n## Two, kinds\n\n<!-- table: both-2 -->\n\n| old |\n\nText.\n"
        "\n<!-- table: far-8 -->\n\n| old |\n"
    )
    performance_page.rewrite(page, tmp_path, 3)
    text = page.read_text()
    lines = text.replace(" ", "").splitlines()
    assert "|[Two,kinds](#two-kinds),2ranks|near|2.00|2.00|||1.50|1.50|" in lines
    assert "|case,1KiB|1|2|2.00|1.50|" in lines
    assert "|µs,farcores|us|them|ratio|" in lines
    assert "Text." in lines
    assert "|old|" not in lines
    performance_page.rewrite(page, tmp_path, 3)
    assert page.read_text() == text


def test_the_manual_marks_only_tables_that_can_be_timed():
    names = performance_page.names_in((ROOT / "docs/performance.md").read_text())
    timed = {name.rpartition("-")[0] or name for name in names}
    assert timed == {*tables.TABLES, "start", "spawn"}
    assert set(compare.PLOTTED_IN_MANUAL) <= set(names)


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
