"""Each kind of package, installed outside the checkout, compiles an example and runs it."""

import os
import shutil
import site
import sys
from pathlib import Path

import pytest

import conda_forge
import ray_cluster
from installed import PIP, TIME_TO_BUILD, load_other_copies, solve_heat
from shell import PYTEST, ROOT, run


def solve_heat_on_ray(programs, folder):
    with ray_cluster.short_folder() as home:
        settings = ray_cluster.quiet_settings(Path(home))
        settings["PATH"] = f"{programs}:{os.environ['PATH']}"
        command = [programs / "python", ROOT / "mpi-examples/on_ray.py", folder / "heat"]
        result = run(*ray_cluster.only_loopback(), *command, env=settings, timeout=240)
    assert result.stdout.count(": correct\n") == 2


def install(source, folder, settings=None):
    """Returns the programs of a new environment, which borrows Ray and NumPy from this one."""
    run(sys.executable, "-m", "venv", folder / "a venv")
    (packages,) = (folder / "a venv").glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    programs = folder / "a venv/bin"
    command = [programs / "python", *PIP, "install", source]
    run(*command, cwd=folder, env=settings, timeout=TIME_TO_BUILD)
    return programs


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="This is not Debian")
def test_the_debian_package_keeps_to_its_own_folder(build, tmp_path):
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path, timeout=240)
    (package,) = tmp_path.glob("troupe-mpi_*.deb")
    needs = run("dpkg-deb", "--field", package, "Depends").stdout
    assert all(name in needs for name in ("libpmix2", "libhwloc15", "libucx0"))
    root = tmp_path / "root"
    run("dpkg-deb", "--extract", package, root)
    assert [*root.glob("*"), *root.glob("*/*")] == [root / "opt", root / "opt/troupe"]
    solve_heat(root / "opt/troupe/bin", tmp_path)


def test_pip_builds_it_with_the_newest_releases_on_a_current_python(build, tmp_path):
    run(conda_forge.newest_python_for_ray(), "-m", "venv", tmp_path / "a venv")
    programs = tmp_path / "a venv/bin"
    # With the options of scripts/test, ccache has all that does not depend on Python.
    settings = {
        "CMAKE_ARGS": "-DTROUPE_WARNINGS_AS_ERRORS=ON -DTROUPE_QUICK_BUILD=ON",
        "CXX": os.environ.get("CXX", "c++"),
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CCACHE_BASEDIR": tmp_path / "build",
    }
    options = ["--no-compile", f"-Cbuild-dir={tmp_path}/build", f"{ROOT}[ray,mpi4py]", "pytest"]
    run(programs / "python", *PIP, "install", *options, env=settings, timeout=TIME_TO_BUILD)

    solve_heat(programs, tmp_path)
    solve_heat_on_ray(programs, tmp_path)
    load_other_copies(programs, conda_forge.install("openmpi=5") / "lib")
    run(programs / "mpirun", "-n", 2, programs / "python", *PYTEST[1:], ROOT / "tests/python/ranks")
    stand_ins = {"LD_LIBRARY_PATH": build / "tests/device/stand_ins"}
    assert "Stand-in GPU" in run(programs / "troupe-info", env=stand_ins).stdout


@pytest.mark.slow
def test_pip_refuses_to_leave_out_device_support_unasked(tmp_path):
    headers = f"--config-settings=cmake.define.CUDA_HEADERS={tmp_path}"
    options = [headers, "--no-deps", "--wheel-dir", tmp_path]
    (tmp_path / "cudaTypedefs.h").touch()  # As of a CUDA that is too old.
    result = run(sys.executable, *PIP, "wheel", *options, ROOT, status=1, timeout=TIME_TO_BUILD)
    assert "Device support needs the headers of CUDA 12" in result.stderr
    assert "cmake.define.TROUPE_CUDA=OFF" in result.stderr


@pytest.mark.slow
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="This is not a clone")
def test_the_demo_solves_on_ray():
    output = run(ROOT / "scripts/demo", "ray", timeout=TIME_TO_BUILD).stdout
    assert output.count(": correct\n") == 2


@pytest.mark.slow
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="This is not a clone")
def test_pip_installs_from_a_git_url_with_clang_and_no_gfortran(tmp_path):
    options = "-DTROUPE_WARNINGS_AS_ERRORS=ON -DTROUPE_GFORTRAN=OFF"
    settings = {"CC": "clang-19", "CXX": "clang++-19", "CMAKE_ARGS": options}
    programs = install(f"git+{ROOT.as_uri()}", tmp_path, settings)
    solve_heat(programs, tmp_path)
    solve_heat_on_ray(programs, tmp_path)
    command = [programs / "mpirun", "-n", 2, tmp_path / "heat"]
    assert "of 2 ranks" in run(*command, env={"TROUPE_TRACE": tmp_path / "trace"}).stderr
    assert "built without gfortran" in run(programs / "mpif90", status=1).stderr
