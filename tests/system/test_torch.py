"""torch.distributed with backend="troupe", under mpirun, torchrun and Ray Train."""

import importlib.metadata
import re
import sys

import pytest
import tomllib

import conda_forge
import ray_cluster
from shell import OVER_TCP, PYTEST, ROOT, run

EXAMPLE = ROOT / "mpi-examples/ray/data_parallel.py"
SUITES = [ROOT / f"tests/python/ranks/torch_{name}.py" for name in ("distributed", "like_gloo")]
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
    on_loopback(build / "bin/mpirun", "-n", ranks, *PYTEST, *SUITES, env=settings)


def from_conda_forge(version):
    """Its builds for the CPU are a tenth the size of PyPI's, but it lacks the latest versions."""
    companions = ["nomkl", "python={}.{}".format(*sys.version_info), "pytest", "ml_dtypes"]
    return conda_forge.install(f"pytorch={version}", *companions) / "bin/python", []


def from_pypi(version):
    """It borrows the rest, CUDA's libraries included, from the PyTorch that the other tests use."""
    if version == "newest":
        listed = run(sys.executable, "-m", "pip", "index", "versions", "torch").stdout
        version = re.match(r"torch \((.*)\)", listed)[1]
    folder = ROOT / ".cache/pytorch" / version
    if version != importlib.metadata.version("torch") and not (folder / "torch").exists():
        options = ["--no-deps", "--no-compile", "--no-cache-dir", "--target", folder]
        run(sys.executable, "-m", "pip", "install", *options, f"torch=={version}", timeout=900)
    return sys.executable, [folder]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "version"),
    [
        (from_conda_forge, "2.6"),
        (from_pypi, "2.14.0"),  # vLLM 0.36 pins it.
        (from_pypi, "2.15.0"),  # SGLang 1.0 pins it.
        (from_pypi, "newest"),
    ],
)
def test_calls_on_other_versions(on_loopback, build, source, version):
    python, folders = source(version)
    settings = {"PYTHONPATH": ":".join(map(str, [build / "python", *folders]))}
    on_loopback(build / "bin/mpirun", "-n", 2, python, *PYTEST[1:], *SUITES, env=settings)


@pytest.mark.slow
def test_hosts_need_not_know_each_others_names(hosts, mpirun, build, tmp_path):
    """They have the same one, too."""
    source = """
import socket, troupe, torch.distributed as dist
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


@pytest.mark.parametrize("first", ["", "import framework"])
def test_an_action_follows_an_import_once(build, tmp_path, first):
    (tmp_path / "framework.py").write_text("ready = True\n")
    source = f"""
import importlib.util, sys
from troupe._imports import when_imported
{first}
when_imported("framework", lambda: print(sys.modules["framework"].ready))
importlib.util.find_spec("framework")  # Libraries ask this of those that they do not import.
import framework
importlib.reload(framework)
"""
    settings = {"PYTHONPATH": f"{build / 'python'}:{tmp_path}"}
    assert run(sys.executable, "-c", source, env=settings).stdout == "True\n"
