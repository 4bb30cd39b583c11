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
        (["true", ":"], "no program"),
        (["--frobnicate", "true"], "--frobnicate"),
    ],
)
def test_bad_options_are_refused(mpirun, arguments, complaint):
    assert complaint in run(mpirun, *arguments, status=2).stderr


def test_several_programs_make_one_job(mpirun, scenarios):
    output = run(mpirun, "-n", 2, scenarios, "where", ":", scenarios, "where").stdout
    assert [line.split()[2:] for line in sorted(output.splitlines())] == [
        ["0", "3"],
        ["0", "3"],
        ["1", "3"],
    ]


def test_each_program_has_its_own_settings_and_folder(mpirun):
    show = ["sh", "-c", "echo $ALL $OWN $PWD"]
    first = ["-genv", "ALL", "a", "-env", "OWN", "b", "-wdir", "/usr", *show]
    output = run(mpirun, "-l", *first, ":", "-wdir", "/etc", *show).stdout
    assert sorted(output.splitlines()) == ["[0] a b /usr", "[1] a /etc"]


def test_output_can_be_tagged(mpirun):
    result = run(mpirun, "--tag-output", "-n", 1, "sh", "-c", "echo a; echo b; echo c >&2")
    assert (result.stdout, result.stderr) == (
        "[1,0]<stdout>: a\n[1,0]<stdout>: b\n",
        "[1,0]<stderr>: c\n",
    )


def test_open_mpi_settings_get_one_warning(mpirun):
    flags = [
        "--mca",
        "pml",
        "ob1",
        "-mca",
        "btl",
        "^openib",
        "--oversubscribe",
        "--allow-run-as-root",
    ]
    (line,) = run(mpirun, *flags, "-n", 3, "true").stderr.splitlines()
    assert "ignored (pml, btl)" in line


def test_a_job_can_be_given_a_time_limit(mpirun, scenarios):
    result = run(mpirun, "-n", 2, scenarios, "hang", env={"MPIEXEC_TIMEOUT": 1}, status=124)
    assert "1 s that MPIEXEC_TIMEOUT allows" in result.stderr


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


@pytest.mark.parametrize("unit", ["hwthread", "core", "socket", "none"])
def test_the_reported_binding_is_the_real_one(mpirun, unit):
    command = ["grep", "Cpus_allowed_list", "/proc/self/status"]
    result = run(mpirun, "--bind-to", unit, "--report-bindings", "-n", 1, *command)
    cpus = result.stdout.split()[1]
    assert result.stderr.endswith("is not bound\n" if unit == "none" else f"to CPUs {cpus}\n")
    assert unit != "hwthread" or cpus.isdigit()
