import functools
from pathlib import Path

import pytest

import conda_forge
from rigs import rig
from shell import HERE, OVER_TCP, OVER_UCX, ROOT, run


def pytest_addoption(parser):
    parser.addoption("--build-folder", default="build-test", help="a finished build to install")


@pytest.fixture(scope="session")
def build(request):
    return ROOT / request.config.getoption("--build-folder")


@pytest.fixture(scope="session")
def prefix(build, tmp_path_factory):
    """An installation that has been moved, to a path with a space in it."""
    folder = tmp_path_factory.mktemp("installation")
    run("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="session")
def mpirun(prefix):
    return prefix / "bin/mpirun"


@pytest.fixture(scope="session")
def scenarios(prefix):
    program = prefix.parent / "scenarios"
    run(prefix / "bin/mpicc", "-O1", HERE / "scenarios.c", "-o", program)
    return program


@pytest.fixture(scope="session")
def compiled(prefix):
    """Builds a C file of the repository, once, with debug information."""

    @functools.cache
    def compile(source):
        program = prefix.parent / Path(source).stem
        run(prefix / "bin/mpicc", "-g", ROOT / source, "-o", program, "-lm", "-pthread")
        return program

    return compile


@pytest.fixture(scope="session")
def example(prefix):
    program = prefix.parent / "heat"
    run(prefix / "bin/mpicc", "-O2", ROOT / "mpi-examples/heat.c", "-o", program, "-lm")
    return program


@pytest.fixture
def hosts():
    with rig("hosts", 3) as made:
        yield made


@pytest.fixture(params=[{}, OVER_TCP, OVER_UCX], ids=["shared memory", "TCP", "UCX"])
def transport(request):
    return request.param


def settings_for(way):
    settings = {} if way == "TCP" else {"TROUPE_ALWAYS_UCX": 1}
    if way == "UCX 1.22":
        settings["LD_LIBRARY_PATH"] = conda_forge.install("ucx=1.22") / "lib"
    return settings


@pytest.fixture(params=["the system's UCX", "UCX 1.22"])
def ucx(request):
    """Settings that make that version carry everything between nodes."""
    return settings_for(request.param)


@pytest.fixture(params=["TCP", "the system's UCX", "UCX 1.22"])
def between_nodes(request):
    """The same, and also the default, which is Troupe's own transport."""
    return settings_for(request.param)


@pytest.fixture(scope="session")
def mpich():
    return conda_forge.install("mpich=5")


@pytest.fixture
def values_under(tmp_path):
    """Evaluates C expressions with the mpi.h that the flags lead to."""

    def evaluate(expressions, *flags):
        lines = [f'printf("{text} %ld\\n", (long)({text}));' for text in expressions]
        source = tmp_path / "values.c"
        source.write_text(
            "#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\n"
            "int main(void) {" + "\n".join(lines) + "}"
        )
        run("cc", *flags, source, "-o", tmp_path / "values")
        return run(tmp_path / "values").stdout.splitlines()

    return evaluate
