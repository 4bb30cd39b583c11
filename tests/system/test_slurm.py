"""Troupe in a real Slurm of two nodes."""

import random
import re

import pytest

from manual import snippets_of
from rigs import host_numbers, rig
from shell import eventually

WIRE_UPS = ["--mpi=pmix", "--mpi=pmi2"]


@pytest.fixture(scope="module")
def slurm():
    with rig("slurm") as made:
        yield made


@pytest.mark.parametrize("flags", ["--mpi=pmix -n4", "--mpi=pmi2 -n4 -m cyclic"])
def test_the_mpi_tests_pass(slurm, build, flags):
    slurm.run("srun", "-N2", *flags.split(), build / "tests/mpi_tests")


@pytest.mark.parametrize("wire_up", WIRE_UPS)
def test_an_example_runs_with_no_warning(slurm, example, wire_up):
    result = slurm.run("srun", "--quiet", wire_up, "-N2", "-n4", example)
    assert result.stdout.endswith(": correct\n")
    assert result.stderr == ""


@pytest.mark.parametrize("wire_up", WIRE_UPS)
def test_nodes_may_be_unequal_and_interleaved(slurm, scenarios, tmp_path, wire_up):
    (tmp_path / "file").write_text("host1\nhost2\nhost1\nhost1\nhost2\n")
    command = ["srun", wire_up, "-n5", "-m", "arbitrary", scenarios, "where"]
    output = slurm.run(*command, env={"SLURM_HOSTFILE": tmp_path / "file"}).stdout
    assert host_numbers(output) == "12112"


# Slurm's PMI-1 server ignores the code, and srun reports the SIGKILL that it gives the other tasks.
@pytest.mark.parametrize(("wire_up", "status"), [("--mpi=pmix", 42), ("--mpi=pmi2", 137)])
def test_abort_ends_the_step(slurm, scenarios, wire_up, status):
    result = slurm.run("srun", wire_up, "-N2", "-n3", scenarios, "abort_job", 42, status=status)
    assert "rank 2: called MPI_Abort with code 42" in result.stderr


@pytest.mark.parametrize("wire_up", WIRE_UPS)
def test_finalize_waits_for_other_nodes_and_a_deadlock_is_found(slurm, compiled, wire_up):
    program = [compiled("tests/system/mistakes.c"), "sender_has_finalized"]
    errors = slurm.run(
        "sh", "-c", '"$@" || true', "-", "srun", wire_up, "-N2", "-n2", *program
    ).stderr
    assert "rank 1: in MPI_Finalize" in errors


def test_survivors_finish_when_the_step_goes_on(slurm, compiled):
    command = ["srun", "--mpi=pmi2", "--kill-on-bad-exit=0", "-N2", "-n4"]
    result = slurm.run(
        "sh", "-c", '"$@" || true', "-", *command, compiled("mpi-examples/survivor.c")
    )
    assert result.stdout.endswith("on 3 ranks: correct\n")
    assert "troupe:" not in result.stderr


@pytest.mark.parametrize(("wire_up", "option"), [("--mpi=pmix", "members"), ("--mpi=pmi2", "self")])
def test_a_session_does_not_wait_for_a_late_rank(slurm, compiled, tmp_path, wire_up, option):
    program = [compiled("tests/system/sessions.c"), 2, tmp_path / "go", option]
    assert slurm.run("srun", wire_up, "-N2", "-n4", *program).stdout == "4\n" * 4


def test_plain_srun_gives_the_right_flag(slurm, scenarios):
    result = slurm.run("srun", "-N2", "-n2", scenarios, "hello", status=16)
    assert result.stdout == ""
    assert "give srun --mpi=pmix" in result.stderr
    assert slurm.run("srun", "-n1", scenarios, "hello").stdout == "rank 0 of 1, sum 0\n"


@pytest.mark.parametrize("wire_up", WIRE_UPS)
@pytest.mark.parametrize("scenario", ["fork_and_system", "child_with_old_environment"])
def test_a_wrapper_passes_the_rank_and_a_rank_does_not(slurm, scenarios, wire_up, scenario):
    output = slurm.run(
        "srun", wire_up, "-N2", "sh", "-c", f'"$0" {scenario}; true', scenarios
    ).stdout
    assert output.count("rank 0 of 1, sum 0") == 2
    assert set(re.findall("rank (.) of 2, sum 1", output)) == {"0", "1"}


def test_mpirun_finds_the_allocation_and_uses_srun(slurm, mpirun, scenarios):
    command = ["salloc", "--quiet", "-N2", "--ntasks-per-node=2", mpirun, scenarios, "where"]
    result = slurm.run(*command, env={"TROUPE_SSH": "false"})
    assert (host_numbers(result.stdout), result.stderr) == ("1122", "")


def test_bytes_pass_through_srun_unchanged(slurm, mpirun):
    data = random.Random(3).randbytes(5_000_001)
    command = ["salloc", "--quiet", "-N2", mpirun, "-H", "host2", "cat"]
    result = slurm.run(*command, env={"TROUPE_SSH": "false"}, input=data, text=False)
    assert result.stdout == data


def test_a_failure_under_mpirun_leaves_no_step(slurm, mpirun, scenarios):
    script = '"$0" "$1" abort_job 42 >/dev/null; echo $?; sleep 0.5; squeue --steps --noheader'
    assert slurm.run("salloc", "-N2", "sh", "-c", script, mpirun, scenarios).stdout == "42\n"
    assert eventually(lambda: "scenarios" not in slurm.newcomers().values())


def test_the_batch_script_in_the_manual_works(slurm, prefix, example, tmp_path):
    (script,) = (text for text in snippets_of("docs/clusters.md", "sh") if "#SBATCH" in text)
    (tmp_path / "job.sh").write_text(script)
    (tmp_path / "heat").symlink_to(example)
    (tmp_path / "troupe").symlink_to(prefix)
    job = slurm.run("sbatch", "--parsable", "job.sh", cwd=tmp_path, env={"HOME": tmp_path}).stdout
    slurm.run("sh", "-c", f'while [ "$(squeue --noheader --jobs {int(job)})" ]; do sleep 0.1; done')
    output = (tmp_path / f"slurm-{int(job)}.out").read_text()
    assert re.search(r"host1 \(rank 0\) +host2 \(rank 4\) .* TCP over eth0", output)
    assert "8 ranks" in output
    assert output.endswith(": correct\n")


def test_mpirun_spawns_in_the_allocation_and_srun_says_that_it_cannot(slurm, mpirun, compiled):
    spawning = compiled("tests/system/spawning.c")
    command = ["salloc", "--quiet", "-N2", "--ntasks-per-node=2", mpirun, "-n", 2, spawning]
    output = slurm.run(*command, "where", 2, env={"TROUPE_SSH": "false"}).stdout
    assert output.count(" host2 all=4 universe=4 ") == 2
    for wire_up in WIRE_UPS:
        output = slurm.run("srun", wire_up, "-N2", "-n2", spawning, "refused", spawning).stdout
        assert output.count("start the job with Troupe's mpirun") == 2
