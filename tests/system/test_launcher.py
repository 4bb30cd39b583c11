"""mpirun's options, input, output and binding."""

import os
import random
import sys

import pytest

from shell import run, start


def test_runs_programs_that_never_call_mpi(mpirun):
    result = run(mpirun, "-np", 3, "sh", "-c", "echo out $PMIX_RANK; echo error >&2")
    assert sorted(result.stdout.splitlines()) == ["out 0", "out 1", "out 2"]
    assert result.stderr == "error\n" * 3


def test_arguments_arrive_as_typed(mpirun):
    words = ["-n", "a b", "$HOME", "", "--help", "'\""]
    assert run(mpirun, "-n", 1, "printf", "%s\n", *words).stdout.splitlines() == words


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "no program"),
        (["-n", "0", "true"], '"0", but must be from 1 to 4096'),
        (["-n", "two", "true"], '"two"'),
        (["-n", "100000", "true"], '"100000"'),
        (["true", ":", "true"], "only one"),
        (["--frobnicate", "true"], "--frobnicate"),
    ],
)
def test_bad_options_are_refused(mpirun, arguments, complaint):
    assert complaint in run(mpirun, *arguments, status=2).stderr


@pytest.mark.parametrize(("name", "status"), [("./absent", 127), ("absent", 127), ("./text", 126)])
def test_a_program_that_cannot_run_is_reported_once(mpirun, tmp_path, name, status):
    (tmp_path / "text").touch()
    (line,) = run(mpirun, "-n", 4, name, status=status, cwd=tmp_path).stderr.splitlines()
    assert f'cannot run "{name}"' in line


def test_lines_stay_whole(mpirun):
    script = (
        "import os\n"
        "letter = os.environ['PMIX_RANK'].encode()\n"
        "for _ in range(20):\n"
        "    for _ in range(100): os.write(1, letter * 1000)\n"
        "    os.write(1, b'\\n')\n"
    )
    lines = run(mpirun, "-n", 4, sys.executable, "-c", script).stdout.splitlines()
    assert sorted(lines) == [letter * 100_000 for letter in "0123" for _ in range(20)]


def test_a_line_may_pause(mpirun):
    script = "printf working...; sleep 0.$((8 - 2 * PMIX_RANK)); echo done"
    assert run(mpirun, "-n", 3, "sh", "-c", script).stdout == "working...done\n" * 3


def test_a_prompt_appears_before_its_answer(mpirun, scenarios):
    with start(mpirun, "-n", 1, scenarios, "prompt") as job:
        assert job.stdout.read(6) == "name? "
        assert job.communicate("A\n")[0] == "A\n"


def test_rank_zero_gets_all_of_the_input(mpirun):
    data = random.Random(1).randbytes(30_000_001)
    assert run(mpirun, "-n", 3, "cat", input=data, text=False).stdout == data


def test_input_that_nobody_reads_holds_nothing_up(mpirun):
    with open("/dev/zero") as endless:
        assert run(mpirun, "-n", 2, "echo", "done", stdin=endless).stdout == "done\ndone\n"


def test_stops_when_its_reader_does(mpirun):
    result = run("bash", "-c", 'set -o pipefail; "$0" -n 2 yes | head -1', mpirun, status=141)
    assert (result.stdout, result.stderr) == ("y\n", "")


def masks(mpirun, ranks, *before):
    script = "import os; print(*os.sched_getaffinity(0))"
    output = run(*before, mpirun, "-n", ranks, sys.executable, "-c", script).stdout
    return [set(map(int, line.split())) for line in output.splitlines()]


def test_ranks_get_equal_shares_of_the_inherited_mask(mpirun):
    allowed = os.sched_getaffinity(0)
    assert masks(mpirun, 1) == [allowed]
    assert masks(mpirun, len(allowed) + 1) == [allowed] * (len(allowed) + 1)
    assert masks(mpirun, 2, "taskset", "-c", max(allowed)) == [{max(allowed)}] * 2

    if run(mpirun, "echo").stdout == "\n":
        pytest.skip("this machine has one usable core")
    first, second = masks(mpirun, 2)
    assert first.isdisjoint(second)
    assert len(first) == len(second)
