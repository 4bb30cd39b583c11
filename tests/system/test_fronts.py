"""Libraries that use different fronts, or have their own Fortran markers, in one process."""

import os
import shutil
import sys

import pytest

from shell import HERE, ROOT, run

SOURCES = HERE / "fronts"
SHARED = ["-shared", "-fPIC"]
LOCAL, GLOBAL = os.RTLD_LOCAL | os.RTLD_LAZY, os.RTLD_GLOBAL | os.RTLD_LAZY
FORMS = ["F08", "MODULE", "INCLUDE"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fronts")


@pytest.fixture(scope="module")
def libraries(prefix, folder):
    source, front = SOURCES / "library.c", prefix / "lib/troupe/mpich"
    run(prefix / "bin/mpicc", *SHARED, source, "-o", folder / "standard.so")
    headers = [f"-I{ROOT}/src/mpi/mpich", f"-I{prefix}/include"]
    linking = [front / "libmpi.so.12", f"-Wl,-rpath,{front}", "-Wl,-z,now"]
    run("cc", *SHARED, *headers, source, *linking, "-o", folder / "mpich.so")
    run("cc", SOURCES / "loader.c", "-o", folder / "loader", "-ldl")
    return folder


@pytest.mark.parametrize("order", [("standard", "mpich"), ("mpich", "standard")], ids="-".join)
@pytest.mark.parametrize(
    "flags",
    [(LOCAL, LOCAL), (GLOBAL, LOCAL), (LOCAL, GLOBAL), (GLOBAL, GLOBAL)],
    ids=["local", "first global", "second global", "global"],
)
def test_every_kind_of_handle_passes_both_ways(libraries, tmp_path, order, flags):
    first, second = (libraries / f"{name}.so" for name in order)
    result = run(libraries / "loader", flags[0], first, flags[1], second, cwd=tmp_path)
    assert result.stdout == "correct\n"


@pytest.fixture(scope="module")
def plugins(prefix, folder):
    """For each Fortran interface: two with markers of their own, and one that hides its symbols."""
    compiler = prefix / "bin/mpifort"
    (folder / "exports.map").write_text("{ global: total; local: *; };")
    # Linking against a library without the markers leaves a plugin its own copies.
    stub = folder / "stub/libtroupe-fortran.so"
    stub.parent.mkdir()
    run("cc", *SHARED, "-xc", "/dev/null", "-Wl,-soname,libtroupe-fortran.so.1", "-o", stub)
    paths = []
    for form in FORMS:
        compiled = folder / f"{form}.o"
        run(compiler, "-c", "-fPIC", f"-D{form}", SOURCES / "plugin.F90", "-o", compiled)
        own, again, hidden = (folder / f"{form}-{end}.so" for end in ("own", "again", "hidden"))
        run(compiler, *SHARED, compiled, f"-L{stub.parent}", "-Wl,--no-as-needed", "-o", own)
        shutil.copy(own, again)
        run(compiler, *SHARED, compiled, f"-Wl,--version-script={folder}/exports.map", "-o", hidden)
        paths += [own, again, hidden]
    assert " B mpipriv1_" in run("nm", "-D", paths[-2]).stdout
    return paths


CALLER = """
import ctypes, sys
from mpi4py import MPI
for path in sys.argv[2:]:
    for number in eval(sys.argv[1]):
        x = ctypes.c_int(21)
        ctypes.CDLL(path).total(ctypes.byref(x), ctypes.byref(ctypes.c_int(number)))
        print(x.value, flush=True)
"""


@pytest.mark.parametrize("options", [[], ["--abi", "mpich"]], ids=["local", "preloaded"])
def test_fortran_plugins_take_communicators_from_mpi4py(mpirun, plugins, options):
    handles = "MPI.COMM_WORLD.py2f(), MPI.COMM_WORLD.Dup().py2f()"
    result = run(mpirun, *options, "-n", 2, sys.executable, "-c", CALLER, handles, *plugins)
    assert result.stdout.split() == ["42"] * 4 * len(plugins)


def test_a_bad_handle_is_reported_though_mpi4py_has_errors_returned(mpirun, plugins):
    errors = run(mpirun, "-n", 1, sys.executable, "-c", CALLER, "[12345]", plugins[0]).stderr
    assert "MPI_Allreduce: 0x3039 is not a valid communicator" in errors
