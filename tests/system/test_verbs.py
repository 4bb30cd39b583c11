"""UCX over verbs, in a virtual machine whose device is Soft-RoCE."""

import re

import pytest

import conda_forge
from rigs import RIGS, require_root
from shell import run

pytestmark = pytest.mark.slow

VERBS_ONLY = {"UCX_TLS": "rc_verbs,ud_verbs"}
# Prints what the command added to the device's packets and messages, and to loopback's bytes.
COUNTING = """
counters=/sys/class/infiniband/rxe0/ports/1/hw_counters
count() { cat $counters/sent_pkts $counters/rdma_recvs /sys/class/net/lo/statistics/tx_bytes; }
before=($(count)); "$@" || exit; sleep 0.1; after=($(count))
echo $((after[0] - before[0])) $((after[1] - before[1])) $((after[2] - before[2]))
"""


@pytest.fixture
def in_machine(tmp_path):
    require_root()

    def run_there(*command, env=None):
        settings = {"TROUPE_NODE_SIZE": 1} | (env or {})
        return run(RIGS / "soft-roce", "--", *command, env=settings, cwd=tmp_path, timeout=600)

    return run_there


def counts_of(result):
    return map(int, result.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("version", ["the system's", "1.22"])
def test_messages_and_collectives_pass_over_verbs(in_machine, mpirun, build, version):
    library = conda_forge.install("ucx=1.22") / "lib" if version == "1.22" else ""
    tests = [
        build / "tests/mpi_tests",
        "--gtest_filter=*PointToPoint.*:*Collectives.*:*Reductions.*",
    ]
    command = [mpirun, "-n", 2, "-x", f"LD_LIBRARY_PATH={library}", *tests]
    result = in_machine("bash", "-c", COUNTING, "-", *command, env=VERBS_ONLY)
    assert int(re.search(r"PASSED +\] (\d+) tests", result.stdout)[1]) >= 20
    packets, _, loopback_bytes = counts_of(result)
    assert packets > 5000
    assert loopback_bytes < 500_000  # PMIx's.


def test_verbs_need_no_setting_and_large_messages_go_by_rdma(in_machine, mpirun, scenarios):
    command = [mpirun, "-n", 2, scenarios, "one_message", 16 << 20]
    result = in_machine("bash", "-c", COUNTING, "-", *command, env={"TROUPE_EXPLAIN": 1})
    assert re.search("route: UCX .* over rc_verbs/rxe0:1", result.stderr)
    assert "warning" not in result.stderr
    packets, messages, _ = counts_of(result)
    assert packets >= (16 << 20) / 4096
    assert messages < 100  # Copied through UCX's buffers, it would take 2,000.


@pytest.mark.parametrize("version", ["the system's", "1.22"])
def test_buffers_that_cannot_be_pinned_are_copied(in_machine, mpirun, compiled, version):
    library = conda_forge.install("ucx=1.22") / "lib" if version == "1.22" else ""
    limited = ["prlimit", f"--memlock={160 << 20}", "setpriv", "--bounding-set=-ipc_lock"]
    program = compiled("tests/system/unpinnable.c")
    command = [*limited, mpirun, "-n", 2, "-x", f"LD_LIBRARY_PATH={library}", program]
    result = in_machine(*command, env={"TROUPE_EXPLAIN": 1})
    assert result.stdout == "0 wrong\n"
    assert re.search("route: UCX .* over rc_verbs/rxe0:1", result.stderr)
    assert "ERROR" not in result.stderr


def test_info_names_the_device(in_machine, prefix):
    assert "rc_verbs/rxe0:1" in in_machine(prefix / "bin/troupe-info").stdout


@pytest.mark.parametrize(
    ("wrapper", "reason"),
    [
        (
            "prlimit --memlock=67108864 setpriv --bounding-set=-ipc_lock",
            "memlock limit is only 65536 KiB",
        ),
        ("env UCX_TLS=tcp", 'UCX_TLS is "tcp"'),
    ],
)
def test_falling_back_to_tcp_gets_one_warning(in_machine, mpirun, scenarios, wrapper, reason):
    result = in_machine(*wrapper.split(), mpirun, "-n", 3, scenarios, "hello")
    assert result.stdout.count("sum 3") == 3
    (warning,) = result.stderr.splitlines()
    assert "active verbs port but is using TCP" in warning
    assert reason in warning
