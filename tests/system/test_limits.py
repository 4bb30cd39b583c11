"""Running out of memory, descriptors or locked memory gives an error that names the limit."""

import os

import pytest

from shell import HERE, OVER_TCP, OVER_UCX, run, start

NAMES = {
    "nofile": "the limit on open files is {} (raise it with `ulimit -n`)",
    "as": "the limit on address space is {} KiB (raise it with `ulimit -v`)",
    "data": "the limit on data is {} KiB (raise it with `ulimit -d`)",
    "memlock": "the limit on locked memory is {} KiB (raise it with `ulimit -l`)",
}


@pytest.fixture(scope="module")
def starve(prefix, mpirun):
    """Runs two ranks under a limit. Returns whether they succeeded, or else checks the error."""
    program = prefix.parent / "starved"
    run(prefix / "bin/mpicc", HERE / "starved.c", "-o", program)

    def succeeds(what, limit, amount, env):
        wrapper = ["prlimit", f"--{limit}={amount if limit == 'nofile' else amount << 10}"]
        if os.geteuid() == 0:  # Root may lock any amount.
            wrapper += ["setpriv", "--bounding-set=-ipc_lock"]
        with start(mpirun, "-n", 2, *wrapper, program, what, env=env) as job:
            output, errors = job.communicate(timeout=30)
        if job.returncode == 0:
            assert output.endswith("2\n2\n")
        else:
            assert NAMES[limit].format(amount) in errors, (output, errors)
            assert "was killed" not in errors
        return job.returncode == 0

    return succeeds


@pytest.mark.parametrize(
    ("what", "limit", "amount"),
    [
        ("descriptors", "nofile", 200),
        ("memory", "as", 1_000_000),
        ("memory", "data", 300_000),
        ("locked_memory", "memlock", 64),
    ],
)
def test_in_the_middle_of_a_job(starve, transport, what, limit, amount):
    assert not starve(what, limit, amount, transport)


@pytest.mark.parametrize("settings", [OVER_TCP, OVER_UCX], ids=["TCP", "UCX"])
def test_at_every_step_of_opening_the_network(starve, settings):
    outcomes = [starve("nothing", "nofile", amount, settings) for amount in range(12, 42, 2)]
    assert not outcomes[0]
    assert outcomes[-1]


def test_the_launcher_does_not_hang_for_want_of_a_thread(mpirun, scenarios):
    errors = []
    for mebibytes in range(16, 64, 4):
        with start("prlimit", f"--as={mebibytes << 20}", mpirun, scenarios, "hello") as job:
            errors.append(job.communicate(timeout=30)[1])
    assert any("PMIx server" in text and "`ulimit -v`" in text for text in errors), errors
