"""Applications as conda-forge builds them for MPICH, under mpirun and on Ray."""

import numpy as np
import pytest

import conda_forge
import ray_cluster
from mpich_programs import mapped_mpis
from rigs import rig
from shell import ROOT, run

pytestmark = pytest.mark.slow
PROGRAMS = ROOT / "tests/python/prebuilt"


@pytest.fixture(scope="module")
def conda():
    return conda_forge.install("pymeep * mpi_mpich*", "h5py * mpi_mpich*", "mpi4py")


@pytest.fixture(scope="module", params=["one node", "two hosts", "Ray"])
def launch(request, build, prefix, mpirun, conda):
    """Runs one of the programs on two ranks, and checks that Troupe was its only MPI."""

    def launcher(runner, *options):
        def launch(program, output):
            command = ["--abi", "mpich", "-n", 2, conda / "bin/python", PROGRAMS / program, output]
            mapped = mapped_mpis(runner(mpirun, *options, *command).stdout)
            assert mapped
            assert all(path.startswith((str(prefix), str(build))) for path in mapped), mapped

        return launch

    if request.param == "Ray":
        with ray_cluster.one_node(build) as cluster:
            yield launcher(cluster.run, "--ray")
    elif request.param == "two hosts":
        with rig("hosts", 2) as hosts:
            yield launcher(hosts.run, "--host", "host1,host2")
    else:
        yield launcher(run)


def test_serial_hdf5_reads_what_parallel_h5py_wrote(launch, tmp_path):
    launch("columns.py", tmp_path / "columns.h5")
    dump = conda_forge.install("hdf5 * nompi*") / "bin/h5dump"
    for name in ("plain", "gzip"):
        options = ["--properties", "-d", name, "-o", tmp_path / name, "-b", "LE"]
        description = run(dump, *options, tmp_path / "columns.h5").stdout
        assert ("DEFLATE" in description) == (name == "gzip")
        assert np.array_equal(np.fromfile(tmp_path / name), np.arange(300 * 40))


def test_meep_gives_the_field_that_it_does_on_mpich(launch, conda, tmp_path):
    launch("waveguide.py", tmp_path / "ours")
    command = [conda / "bin/python", PROGRAMS / "waveguide.py", tmp_path / "theirs"]
    options = ["-hosts", "localhost", "-n", 2]
    run(conda / "bin/mpiexec", *options, *command, env={"UCX_TLS": "self,sm"})
    ours, theirs = (np.load(tmp_path / f"{name}.npz") for name in ("ours", "theirs"))
    assert ours["ranks"] == theirs["ranks"] == 2
    assert ours["field"].max() > 0.1
    assert np.array_equal(ours["field"], theirs["field"])
