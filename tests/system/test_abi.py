"""Holds our standard ABI against MPICH's."""

import re

import pytest

from shell import HERE, run

# MPI 5.0 first gave these an MPI_Count, as MPICH does. An erratum made it an int.
CORRECTED = {"MPI_Psend_init", "MPI_Precv_init"}

LAYOUTS = [
    *(f"sizeof({name})" for name in ["MPI_Status", "MPI_Aint", "MPI_Count", "MPI_Offset"]),
    *(f"sizeof({name})" for name in ["MPI_Comm", "MPI_Request", "MPI_T_cb_safety"]),
    *(f"offsetof(MPI_Status, MPI_{name})" for name in ["SOURCE", "TAG", "ERROR", "internal"]),
    "_Alignof(MPI_Status)",
]


@pytest.fixture(scope="module")
def their_header(mpich):
    return re.sub(r"/\*.*?\*/", "", (mpich / "include/mpi_abi.h").read_text(), flags=re.S)


def test_constants_and_layouts_are_the_same(prefix, mpich, their_header, values_under):
    macros = re.findall(r"^#define (MPI_\w+) +\S", their_header, re.M)
    enumerators = re.findall(r"^ +(MPIX?_\w+) *=", their_header, re.M)
    names = [name for name in macros + enumerators if name.isupper()]
    assert len(names) > 300
    names += LAYOUTS
    ours = values_under(names, f"-I{prefix}/include")
    assert ours == values_under(names, "-DMPI_ABI", f"-I{mpich}/include")


def test_types_and_signatures_are_the_same(prefix, their_header, tmp_path):
    # C refuses a second declaration that differs from the first.
    functions = re.findall(r"^(\w+ (MPI_\w+)\([^;]*;)", their_header, re.M)
    assert len(functions) == 662
    types = re.findall(r"^typedef (?:struct \w+\* MPI_|\w+ \(MPI_)[^;]*;", their_header, re.M)
    again = types + [declaration for declaration, name in functions if name not in CORRECTED]
    source = tmp_path / "again.c"
    source.write_text("#include <mpi.h>\n" + "\n".join(again))
    run(prefix / "bin/mpicc", "-fsyntax-only", source)


@pytest.mark.parametrize("tags", ["enable", "disable"], ids=["RUNPATH", "RPATH"])
def test_a_program_built_for_mpich_runs_unchanged(prefix, mpirun, mpich, tmp_path, tags):
    program = tmp_path / "program"
    path = f"-Wl,--{tags}-new-dtags,-rpath,{mpich}/lib"
    compile_command = [mpich / "bin/mpicc_abi", path, HERE / "scenarios.c"]
    run(*compile_command, "-o", program, env={"MPICH_CC": "cc"})
    output = run(mpirun, "-n", 3, program, "print_libraries").stdout
    assert "rank 2 of 3, sum 3" in output
    assert set(re.findall(r"/.*/libmpi.*", output)) == {f"{prefix}/lib/libmpi_abi.so.1"}
