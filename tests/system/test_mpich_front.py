"""Programs that were built for MPICH or Intel MPI."""

import re
import sys

import pytest

import conda_forge
from mpich_programs import linked_as_by_conda, mapped_mpis
from shell import HERE, ROOT, run


def front_of(prefix):
    return prefix / "lib/troupe/mpich/libmpi.so.12"


def stand_ins(prefix):
    return {str(front_of(prefix).with_name(f"libmpi{end}.so.12")) for end in ("", "fort", "cxx")}


def test_constants_and_layouts_are_mpichs(prefix, mpich, values_under):
    header = ROOT / "src/mpi/mpich/mpi.h"
    names = re.findall(r"^(?:#define | +)(MPIX?_[A-Z0-9_]+) (?!.*MPIR_)", header.read_text(), re.M)
    names = [name for name in names if not name.startswith("MPI_ABI_")]
    assert len(names) > 300
    names += ["sizeof(MPI_Status)", "offsetof(MPI_Status, MPI_SOURCE)", "sizeof(MPI_Comm)"]
    ours = values_under(names, f"-I{header.parent}", f"-I{prefix}/include")
    assert ours == values_under(names, f"-I{mpich}/include")


@pytest.fixture(scope="module")
def build_for_mpich(mpich, tmp_path_factory):
    def build(source):
        program = tmp_path_factory.mktemp("mpich") / "program"
        command = [mpich / "bin/mpicc", linked_as_by_conda(mpich), source, "-lm"]
        run(*command, "-o", program, env={"MPICH_CC": "cc"})
        return program

    return build


def test_troupe_goes_under_a_program_with_an_rpath(
    prefix, mpirun, mpich, build_for_mpich, transport
):
    command = ["-n", 3, build_for_mpich(HERE / "scenarios.c"), "print_libraries"]
    output = run(mpirun, "--abi", "mpich", *command, env=transport).stdout
    assert "rank 2 of 3, sum 3" in output
    assert mapped_mpis(output) == stand_ins(prefix)
    # Other libraries are the program's own, since its other parts may need them to be as new.
    folders = set(re.findall(r"(/.*)/lib(?:stdc\+\+|uc[pst])\.so", output))
    assert folders == {str(mpich.resolve() / "lib")}
    assert "add --abi mpich" in run(mpirun, *command, status=1).stderr


@pytest.mark.parametrize("example", sorted(ROOT.glob("mpi-examples/*.c")), ids=lambda e: e.stem)
def test_examples_built_for_mpich(mpirun, build_for_mpich, example):
    tolerance = "ulfm" if example.stem == "survivor" else "no"
    output = run(
        mpirun, "--abi", "mpich", "--with-ft", tolerance, "-n", 3, build_for_mpich(example)
    ).stdout
    assert output.endswith(": correct\n")


def test_debians_name_for_it(prefix, mpirun):
    script = "import ctypes; ctypes.CDLL('libmpich.so.12'); print(open('/proc/self/maps').read())"
    output = run(mpirun, "--abi", "mpich", "-n", 1, sys.executable, "-c", script).stdout
    assert mapped_mpis(output) == stand_ins(prefix)


def test_a_program_built_for_intel_mpi(mpirun):
    program = conda_forge.install("impi_rt") / "bin/IMB-MPI1"
    options = ["-msglog", "3:4", "-iter", 2, "Allreduce"]
    output = run(mpirun, "--abi", "mpich", "-n", 2, program, *options).stdout
    assert "#processes = 2" in output


def test_the_mpi4py_wheel_needs_no_option(prefix, mpirun, transport):
    script = (
        "import os\n"
        "from mpi4py import MPI\n"
        "print(MPI.COMM_WORLD.allreduce([MPI.COMM_WORLD.rank]), os.getenv('LD_PRELOAD'))\n"
        "print(open('/proc/self/maps').read())\n"
    )
    output = run(mpirun, "-n", 2, sys.executable, "-c", script, env=transport).stdout
    assert output.count("[0, 1] None") == 2
    assert mapped_mpis(output) == {str(front_of(prefix))}


@pytest.mark.parametrize("library", ["libmpi.so.12", "libmpifort.so.12"])
def test_every_public_symbol_of_mpich_is_there(prefix, mpich, library):
    def names_in(path):
        return set(run("nm", "-D", "--defined-only", "-j", path).stdout.split())

    # The modules named c_interface serve only MPICH's own bindings.
    public = re.compile(r"P?MPIX?_|p?mpix?r?_|__mpi_(?!c_interface)")
    theirs = set(filter(public.match, names_in(mpich / "lib" / library)))
    assert len(theirs) > 1500
    assert sorted(theirs - names_in(front_of(prefix).with_name(library))) == []


def test_an_extension_that_is_missing_names_itself(prefix):
    script = f"import ctypes; ctypes.CDLL({str(front_of(prefix))!r}).MPIX_Stream_create(0, 0)"
    errors = run(sys.executable, "-c", script, status=44).stderr
    assert "MPIX_Stream_create: Troupe does not implement" in errors


def test_a_program_built_for_open_mpi_is_told_so(mpirun):
    errors = run(mpirun, "--abi", "mpich", "-n", 1, "ompi_info", status=1).stderr
    assert "was built for Open MPI (libmpi.so.40)" in errors


@pytest.mark.parametrize(
    "start", ["MPI_Init(None, None)", "MPI_Session_init(0x1c000000, 0x54000000, c_buffer(8))"]
)
def test_a_library_built_for_open_mpi_is_refused_however_mpi_starts(mpirun, start):
    script = f"from ctypes import *; CDLL('libmpi.so.40'); CDLL(None).{start}"
    errors = run(mpirun, "--abi", "mpich", "-n", 1, sys.executable, "-c", script, status=15).stderr
    assert "a library of this program was built for Open MPI" in errors
