"""The wheels of scripts/wheels, which is run once for all of these."""

import functools
import os
import re
import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

import conda_forge
import ray_cluster
from installed import PIP, TIME_TO_BUILD, load_other_copies, solve_heat
from manual import python_of
from rigs import RIGS, bare_root, in_root, require_root
from shell import HERE, OVER_UCX, PYTEST, ROOT, run

pytestmark = pytest.mark.slow

SYSTEM_LIBRARIES = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))


@pytest.fixture(scope="module")
def wheels():
    run(ROOT / "scripts/wheels", timeout=2 * TIME_TO_BUILD)
    return ROOT / "dist"


def pip(python, *words):
    run(sys.executable, *PIP, "--python", python, *words, timeout=TIME_TO_BUILD)


@pytest.fixture(scope="module")
def programs_for(wheels, tmp_path_factory):
    """Installs the wheel that pip chooses for a Python, and returns the folder of its programs."""

    @functools.cache
    def install(python):
        folder = tmp_path_factory.mktemp("wheel") / "a venv"
        run(python, "-m", "venv", "--without-pip", folder)
        options = ["--no-compile", "--only-binary=:all:", "--find-links", wheels]
        pip(folder / "bin/python", "install", *options, "numpy", "ml_dtypes", "mpi4py", "pytest")
        pip(folder / "bin/python", "install", *options, "--no-index", "troupe-mpi")
        return folder / "bin"

    return install


@pytest.fixture(scope="module")
def programs(programs_for):
    return programs_for(conda_forge.python(conda_forge.OLDEST_PYTHON))


def test_auditwheel_confirms_the_tag(wheels):
    platform = f"manylinux_2_28_{os.uname().machine}"
    found = sorted(wheels.glob("*.whl"))
    tags = [wheel.stem.split("-", 2)[2] for wheel in found]
    assert tags == [f"{abi}-{platform}" for abi in ("cp310-cp310", "cp311-cp311", "cp312-abi3")]
    verdict = run(sys.executable, "-m", "auditwheel", "show", found[-1], timeout=240).stdout
    assert f'consistent with the following platform tag: "{platform}"' in " ".join(verdict.split())


def test_a_wheel_has_its_licences_and_no_folder_of_this_machine(wheels):
    with zipfile.ZipFile(*wheels.glob("*abi3*.whl")) as wheel:
        names = wheel.namelist()
        assert {"troupe/py.typed", "troupe/_core.pyi", "troupe/_core.abi3.so"} <= set(names)
        for package in ("ucx", "libpmix", "libhwloc", "libevent", "rdma-core", "fmt", "nanobind"):
            assert any(name.startswith(f"troupe/share/doc/troupe/{package}") for name in names)
        assert [name for name in names if b"/.cache/conda/" in wheel.read(name)] == []


@pytest.mark.parametrize("version", [10, 11, "newest"])
def test_each_python_passes_the_tests_of_ranks(programs_for, version):
    is_newest = version == "newest"
    python = conda_forge.newest_python_for_ray() if is_newest else conda_forge.python(version)
    programs = programs_for(python)
    ranks = [programs / "mpirun", "-n", 2, programs / "python"]
    run(*ranks, *PYTEST[1:], ROOT / "tests/python/ranks", timeout=240)
    run(*ranks, "-c", python_of("docs/arrays.md"))


def test_its_wrappers_build_programs(programs, tmp_path):
    (package,) = programs.parent.glob("lib/python*/site-packages/troupe")
    assert set(os.listdir(package / "bin")) <= set(os.listdir(programs))
    solve_heat(programs, tmp_path)
    (source,) = ROOT.glob("mpi-examples/*.f90")
    run(programs / "mpifort", source, "-o", "fortran", cwd=tmp_path)
    assert "correct" in run(programs / "mpirun", "-n", 2, tmp_path / "fortran").stdout


def test_it_supports_devices(programs, build):
    stand_ins = {"LD_LIBRARY_PATH": build / "tests/device/stand_ins"}
    assert "Stand-in GPU" in run(programs / "troupe-info", env=stand_ins).stdout


def test_it_names_the_extra_that_is_missing(programs):
    errors = run(programs / "python", "-c", "import troupe; troupe.ray", status=1).stderr
    assert "pip install 'troupe-mpi[ray]'" in errors


def test_other_copies_of_its_libraries_load_beside_it(programs):
    load_other_copies(programs, SYSTEM_LIBRARIES)


def test_the_clusters_ucx_can_replace_the_bundled_one(programs):
    def version_with(settings):
        report = run(programs / "troupe-info", env=OVER_UCX | settings).stdout
        return re.search(r"UCX +available, version ([\d.]+)", report)[1]

    assert version_with({}) == "1.22.0"
    systems = run("pkg-config", "--modversion", "ucx").stdout.strip()
    assert version_with({"TROUPE_UCX_LIBRARY": "libucp.so.0"}).startswith(systems)


@pytest.mark.parametrize("library", ["/missing/libucp.so.0", "libm.so.6"])
def test_a_wrong_ucx_is_named(programs, library):
    report = run(programs / "troupe-info", env={"TROUPE_UCX_LIBRARY": library}).stdout
    assert re.search(rf"not available: .*{library}.*; set TROUPE_UCX_LIBRARY to the path", report)


def test_its_own_verbs_drivers_carry_messages(programs, tmp_path):
    require_root()
    run(programs / "mpicc", HERE / "unpinnable.c", "-o", tmp_path / "unpinnable")
    (mpirun,) = programs.parent.glob("lib/python*/site-packages/troupe/bin/mpirun")
    command = [RIGS / "soft-roce", "--", mpirun, "-n", 2, tmp_path / "unpinnable"]
    settings = {"TROUPE_NODE_SIZE": 1, "TROUPE_EXPLAIN": 1}
    result = run(*command, env=settings, cwd=tmp_path, timeout=600)
    assert result.stdout == "0 wrong\n"
    assert re.search("route: UCX .* over rc_verbs/rxe0:1", result.stderr)
    assert not re.search("ERROR|WARN|[wW]arning", result.stderr)


def test_ray_installs_it_where_there_is_no_compiler(wheels, tmp_path):
    """As in Ray's images, the Python is conda's. The C library is older than this machine's."""
    root = bare_root(tmp_path, "bullseye")
    assert not re.search("bin/(cc|gcc)$|pmix|hwloc|libucp", run("find", root).stdout, re.MULTILINE)
    python = conda_forge.python(conda_forge.OLDEST_PYTHON)
    shutil.copytree(python.parent.parent, root / "opt/conda", symlinks=True)
    packages = ["ray", "virtualenv", "numpy", "ml_dtypes"]
    pip(root / "opt/conda/bin/python", "install", "--no-compile", *packages)
    shutil.copytree(wheels, root / "srv/dist")
    shutil.copy(HERE / "in_runtime_env.py", root / "srv")

    settings = ray_cluster.quiet_settings(root / "root") | {"HOME": "/root", "RAY_TMPDIR": "/tmp"}
    command = ["/opt/conda/bin/python", "/srv/in_runtime_env.py", "/srv/dist"]
    assignments = [f"{name}={value}" for name, value in settings.items()]
    output = in_root(root, *assignments, *command, timeout=480).stdout
    assert "[2.0, 2.0]\n" in output
    assert "2 ranks" in output
