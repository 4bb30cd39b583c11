import pytest

from shell import HERE, OVER_UCX, ROOT, run


def pytest_addoption(parser):
    parser.addoption("--build-folder", default="build-test", help="a finished build to install")


@pytest.fixture(scope="session")
def prefix(request, tmp_path_factory):
    """An installation that has been moved, to a path with a space in it."""
    folder = tmp_path_factory.mktemp("installation")
    build = ROOT / request.config.getoption("--build-folder")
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


@pytest.fixture(params=[{}, OVER_UCX], ids=["shared memory", "UCX"])
def transport(request):
    return request.param
