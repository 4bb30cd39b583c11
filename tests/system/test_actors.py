"""Runs the suites of tests/python/actors, each as a driver on Ray."""

import contextlib
import os
import signal
import sys

import pytest

import ray_cluster
import rigs
from manual import python_of
from shell import PYTEST, ROOT

SUITES = ROOT / "tests/python/actors"


@pytest.fixture(scope="module")
def cluster(build):
    with (ray_cluster.two_nodes if rigs.has_root() else ray_cluster.one_node)(build) as made:
        yield made


# Starting a driver and its actors takes seconds, so these share them. Pipes leave threads behind,
# with which the first set would find no deadlock.
SHARING = [
    ["test_worlds.py", "test_departures.py", "test_faults.py", "test_reform.py"],
    [
        "test_resharding.py",
        "test_pipes.py",
        "test_elastic_pipes.py",
        "test_wording.py",
        "test_weights.py",
    ],
]
ALONE = {path.name for path in SUITES.glob("*_*.py")}.difference(*SHARING)


@pytest.mark.parametrize(
    "suites",
    [
        pytest.param(names, marks=[pytest.mark.slow] * names[0].startswith("slow_"))
        for names in SHARING + [[name] for name in sorted(ALONE)]
    ],
    ids=" ".join,
)
def test_suites(cluster, suites, mpich, tmp_path):
    command = [*PYTEST, f"--basetemp={tmp_path}", *(SUITES / name for name in suites)]
    cluster.run(*command, env={"MPICH_PREFIX": mpich}, timeout=300 * len(suites))


def test_the_actors_guide(cluster):
    cluster.python(python_of("docs/actors.md"), timeout=120)


@pytest.mark.slow
def test_the_weights_example(cluster):
    # The cluster has no route to the model hub.
    from huggingface_hub import snapshot_download

    files = ["*.json", "*.safetensors"]
    model = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files)
    example = [sys.executable, ROOT / "mpi-examples/ray/weights.py", model]
    output = cluster.run(*example, env={"HF_HUB_OFFLINE": 1}, timeout=600).stdout
    assert "the engines have the trainers' logits" in output


@pytest.mark.slow
def test_the_elastic_example_outlasts_the_loss_of_a_node(build):
    def network_of(process):
        return os.readlink(f"/proc/{process}/ns/net")

    example = [sys.executable, "-u", ROOT / "mpi-examples/ray/elastic.py"]
    # By default Ray takes 15 s to give up on a node.
    checks = {"RAY_health_check_initial_delay_ms": 0, "RAY_health_check_period_ms": 300}
    with ray_cluster.two_nodes(build, cpus=3, spare_hosts=1, settings=checks) as cluster:
        job = cluster.start(*example, "--cpus-per-rank", 1, "--real-loss", timeout=240)
        assert any("stop the node at 10.77.0.2" in line for line in job.stdout), job.communicate()
        doomed = network_of(cluster.rig.find("raylet", "host2"))
        for process in cluster.rig.newcomers():
            with contextlib.suppress(OSError):
                if network_of(process) == doomed:
                    os.kill(process, signal.SIGKILL)
        with cluster.node_on(3, cpus=3):
            output, errors = job.communicate()
    assert "6 ranks on 10.77.0.1, 10.77.0.3" in output, errors
    assert "as in an undisturbed run: correct" in output, errors
