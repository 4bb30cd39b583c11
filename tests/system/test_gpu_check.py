"""The archive of scripts/gpu-check, in a root that has only Python."""

import re

import pytest

import conda_forge
import rigs
from shell import ROOT, run

pytestmark = pytest.mark.slow

ARCHIVE = ROOT / "build-gpu-check/troupe-gpu-check.tar.xz"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    rigs.require_root()
    run(ROOT / "scripts/gpu-check", "3.11", "3.12", timeout=1800)
    root = rigs.bare_root(tmp_path_factory.mktemp("root"), "bookworm", "python3")
    assert not re.search("pmix|hwloc|libucp|libfmt|numpy|bin/gcc", run("find", root).stdout)
    run("tar", "-xf", ARCHIVE, "-C", root / "srv")
    return root


def in_root(root, *command, **options):
    """A second Python, of another version than Debian's, is at /opt."""
    return rigs.in_root(root, *command, opt=conda_forge.python(12).parent.parent, **options)


@pytest.mark.parametrize(("python", "gpus"), [("python3", 2), ("/opt/bin/python", 1)])
def test_one_command_runs_everything_and_reports(root, python, gpus):
    command = [f"STAND_IN_GPUS={gpus}", python, "/srv/troupe-gpu-check/run.py", "--stand-ins"]
    in_root(root, *command, timeout=480)
    report = (root / "gpu-report.md").read_text()
    assert f"on {gpus} stand-ins for GPUs, and NO REAL GPU" in report
    for step in "Device tests", "heat.c", "Python, with the driver", "Device benchmark":
        assert re.search(rf"^\| {step} \|.*\| passed \|$", report, re.MULTILINE)
    assert ("| NCCL |" in report) == (gpus > 1)
    # They cannot run on the stand-ins, but they do load, and ask for a real driver.
    errors = in_root(root, "/srv/troupe-gpu-check/programs/jacobi", status=55).stderr
    assert "no CUDA driver" in errors


def test_a_machine_without_a_gpu_is_refused(root):
    errors = in_root(root, "python3", "/srv/troupe-gpu-check/run.py", status=1).stderr
    assert "Found no GPU" in errors
