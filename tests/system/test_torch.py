"""torch.distributed with backend="troupe", under mpirun, torchrun and Ray Train."""

import sys
import tomllib

import pytest

import ray_cluster
from shell import OVER_TCP, PYTEST, ROOT, run

EXAMPLE = ROOT / "mpi-examples/ray/data_parallel.py"
SUITE = ROOT / "tests/python/ranks/torch_distributed.py"
# With the static rendezvous nothing looks up this machine's name.
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1"]


@pytest.fixture
def on_loopback(build, tmp_path):
    settings = ray_cluster.quiet_settings(tmp_path) | {"PYTHONPATH": build / "python"}
    isolation = ray_cluster.only_loopback()
    return lambda *words, env=None, **options: run(
        *isolation, *words, env=settings | (env or {}), timeout=120, **options
    )


@pytest.mark.parametrize(
    ("ranks", "settings"),
    [(2, {}), pytest.param(3, OVER_TCP, marks=pytest.mark.slow)],
    ids=["one node", "three nodes"],
)
def test_calls(on_loopback, build, ranks, settings):
    on_loopback(build / "bin/mpirun", "-n", ranks, *PYTEST, SUITE, env=settings)


@pytest.mark.slow
def test_hosts_need_not_know_each_others_names(hosts, mpirun, build, tmp_path):
    """They have the same one, too."""
    source = """
import socket, torch.distributed as dist, troupe.torch
socket.gethostname = lambda: "nowhere.invalid"
dist.init_process_group("troupe")
print(dist.get_world_size())
"""
    settings = {"PYTHONPATH": build / "python", "RES_OPTIONS": "attempts:0"}
    command = [mpirun, "-H", "host1,host2", sys.executable, "-c", source]
    assert hosts.run(*command, env=settings, timeout=120).stdout == "2\n2\n"


def test_the_loss_is_gloos_under_torchrun(on_loopback):
    assert "and on gloo" in on_loopback(*TORCHRUN, "--nproc-per-node", 2, EXAMPLE).stdout


@pytest.mark.slow
def test_the_loss_is_gloos_under_mpirun(on_loopback, build):
    said = on_loopback(build / "bin/mpirun", "-n", 3, sys.executable, EXAMPLE).stdout
    assert "and on gloo" in said


@pytest.mark.slow
def test_the_loss_is_gloos_under_ray_train(build):
    with ray_cluster.one_node(build) as cluster:
        said = cluster.run(sys.executable, EXAMPLE, "--ray-train", timeout=240)
    assert "and on gloo" in said.stdout + said.stderr


@pytest.mark.slow
def test_an_installed_package_needs_no_import(on_loopback, build, tmp_path):
    group = "torch.distributed.backends"
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (record := tmp_path / "troupe_mpi-0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: troupe-mpi\nVersion: 0\n")
    target = project["entry-points"][group]["troupe"]
    (record / "entry_points.txt").write_text(f"[{group}]\ntroupe = {target}\n")
    # Nothing destroys the group, and rank 1 is still receiving when rank 0 is at its end.
    (script := tmp_path / "script.py").write_text("""
import time, torch, torch.distributed as dist
dist.init_process_group("troupe")
x = torch.tensor(7 - dist.get_rank())
time.sleep(dist.get_rank())
dist.recv(x, 0) if dist.get_rank() else dist.send(x, 1)
print(x.item())
""")
    assert on_loopback(*TORCHRUN, "--nproc-per-node", 2, script).stdout.split() == ["7", "7"]
