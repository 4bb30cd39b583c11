"""The three Fortran interfaces, with programs built by Troupe and by MPICH."""

import re
import sys

import pytest

import conda_forge
from mpich_programs import linked_as_by_conda
from shell import HERE, OVER_TCP, ROOT, run

PROGRAMS = sorted((HERE / "fortran").iterdir())
EXAMPLE = ROOT / "mpi-examples/plate.f90"
BY_NAME = pytest.mark.parametrize("source", PROGRAMS, ids=lambda path: path.stem)


@BY_NAME
def test_a_program_built_by_troupe(prefix, mpirun, tmp_path, source):
    wrapper = "mpif77" if source.suffix == ".f" else "mpif90"
    run(prefix / "bin" / wrapper, "-O2", source, "-o", "program", cwd=tmp_path)
    for settings in ({}, OVER_TCP):
        assert run(mpirun, "-n", 2, tmp_path / "program", env=settings).stdout == "correct\n" * 2


@pytest.mark.slow
@BY_NAME
def test_a_program_built_by_mpich(mpirun, mpich, tmp_path, source):
    # Only a compiler as new as conda's can read the modules of its MPICH.
    compiler = conda_forge.install("gfortran") / "bin/gfortran"
    program = tmp_path / "program"
    flags = ["-fallow-argument-mismatch", linked_as_by_conda(mpich)]
    settings = {"MPICH_FC": compiler}
    run(mpich / "bin/mpifort", source, "-o", program, *flags, env=settings, cwd=tmp_path)
    result = run(mpirun, "--abi", "mpich", "-n", 2, program, env={"LD_DEBUG": "files"})
    assert result.stdout == "correct\n" * 2
    assert not re.search(rf"calling init: {re.escape(str(mpich))}.*/libmpi", result.stderr)
    assert "add --abi mpich" in run(mpirun, "-n", 1, program, status=1).stderr


def test_a_handle_that_is_an_address_has_the_integer_that_its_header_gives(tmp_path):
    text = (ROOT / "include/mpi.h").read_text()
    text = text.replace("((MPI_Datatype)0x20b)", "((MPI_Datatype)&long_long_object)")
    (tmp_path / "mpi.h").write_text(text + "#define TROUPE_FORTRAN_MPI_LONG_LONG 43\n")
    run(sys.executable, "-B", ROOT / "src/fortran/generator", tmp_path / "mpi.h", tmp_path)
    for name in ("MPI_LONG_LONG", "MPI_LONG_LONG_INT"):
        assert f"PARAMETER ({name}=43)" in (tmp_path / "mpif.h").read_text()
        assert f"{name} = MPI_Datatype(43)" in (tmp_path / "foundations.f90").read_text()


def test_cmake_finds_all_three_and_builds_the_example(prefix, mpirun, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(user Fortran)\n"
        "find_package(MPI 5.0 REQUIRED)\n"
        "if(NOT (MPI_Fortran_HAVE_F77_HEADER AND MPI_Fortran_HAVE_F90_MODULE"
        " AND MPI_Fortran_HAVE_F08_MODULE))\n  message(FATAL_ERROR missing)\nendif()\n"
        f'add_executable(program "{EXAMPLE}")\n'
        "target_link_libraries(program MPI::MPI_Fortran)\n"
    )
    run("cmake", "-S", tmp_path, "-B", tmp_path, f"-DMPI_HOME={prefix}")
    run("cmake", "--build", tmp_path)
    assert run(mpirun, "-n", 3, tmp_path / "program").stdout.endswith("3 ranks: correct\n")


@pytest.mark.parametrize("module", ["F08", "MODULE"])
def test_sections_and_components_last_until_completion(prefix, mpirun, tmp_path, module):
    source = HERE / "array_sections.F90"
    run(prefix / "bin/mpifort", "-O1", f"-D{module}", source, "-o", "program", cwd=tmp_path)
    assert run(mpirun, "-n", 2, tmp_path / "program", cwd=tmp_path).stdout == "correct\n" * 2
