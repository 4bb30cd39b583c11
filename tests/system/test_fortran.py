"""The three Fortran interfaces, with programs built by Troupe and by MPICH."""

import re

import pytest

import conda_forge
from mpich_programs import linked_as_by_conda
from shell import HERE, OVER_UCX, ROOT, run

PROGRAMS = sorted((HERE / "fortran").iterdir())
EXAMPLE = ROOT / "mpi-examples/plate.f90"
BY_NAME = pytest.mark.parametrize("source", PROGRAMS, ids=lambda path: path.stem)


@BY_NAME
def test_a_program_built_by_troupe(prefix, mpirun, tmp_path, source):
    wrapper = "mpif77" if source.suffix == ".f" else "mpif90"
    run(prefix / "bin" / wrapper, "-O2", source, "-o", "program", cwd=tmp_path)
    for settings in ({}, OVER_UCX):
        assert run(mpirun, "-n", 2, tmp_path / "program", env=settings).stdout == "correct\n" * 2


@pytest.mark.slow
@BY_NAME
def test_a_program_built_by_mpich(mpirun, mpich, tmp_path, source):
    # Only a compiler as new as conda's can read the modules of its MPICH.
    compiler = conda_forge.install("gfortran") / "bin/gfortran"
    program = tmp_path / "program"
    flags = ["-fallow-argument-mismatch", linked_as_by_conda(mpich)]
    run(mpich / "bin/mpifort", source, "-o", program, *flags, env={"MPICH_FC": compiler})
    result = run(mpirun, "--abi", "mpich", "-n", 2, program, env={"LD_DEBUG": "files"})
    assert result.stdout == "correct\n" * 2
    assert not re.search(rf"calling init: {re.escape(str(mpich))}.*/libmpi", result.stderr)
    assert "add --abi mpich" in run(mpirun, "-n", 1, program, status=1).stderr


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


def sum_of_default_types(prefix, folder, interface, *flags, status=0):
    (folder / "sum.f90").write_text(
        f"{interface}\ninteger :: e\nreal :: x(2) = [1, 21]\ndouble precision :: y(2) = [1, 21]\n"
        "call MPI_Init(e)\n"
        "call MPI_Reduce_local([1., 21.], x, 2, MPI_REAL, MPI_SUM, e)\n"
        "print '(i0)', nint(x(2))\nflush(6)\n"
        "call MPI_Reduce_local([1d0, 21d0], y, 2, MPI_DOUBLE_PRECISION, MPI_SUM, e)\n"
        "print '(i0)', nint(y(2))\ncall MPI_Finalize(e)\nend\n"
    )
    return run(prefix / "bin/mpifort", *flags, "sum.f90", "-o", "sum", cwd=folder, status=status)


@pytest.mark.parametrize("interface", ["use mpi_f08", "use mpi", "include 'mpif.h'"])
def test_mpi_real_follows_a_wider_default_real(prefix, tmp_path, interface):
    sum_of_default_types(prefix, tmp_path, interface, "-fdefault-real-8", "-fdefault-double-8")
    assert run(tmp_path / "sum").stdout == "42\n42\n"


def test_a_double_precision_of_16_bytes_is_refused(prefix, tmp_path):
    sum_of_default_types(prefix, tmp_path, "use mpi", "-fdefault-real-8")
    result = run(tmp_path / "sum", status=3)
    assert result.stdout == "42\n"
    assert "compile with -fdefault-double-8 too" in result.stderr


def test_a_wider_default_integer_is_refused(prefix, tmp_path):
    flag = "-fdefault-integer-8"
    result = sum_of_default_types(prefix, tmp_path, "include 'mpif.h'", flag, status=1)
    assert f"with {flag}," in result.stderr
