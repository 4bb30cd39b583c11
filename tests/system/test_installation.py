"""What a user finds in the prefix, and the ways of building against it."""

import re
import shlex

import pytest

from shell import HERE, OVER_TCP, ROOT, run

HELLO = ["rank 0 of 2, sum 1", "rank 1 of 2, sum 1"]


def hello_from(launcher, program):
    return sorted(run(launcher, "-n", 2, program, "hello").stdout.splitlines())


def test_a_program_runs_alone_with_no_library_path(scenarios):
    assert run(scenarios, "hello").stdout == "rank 0 of 1, sum 0\n"


def test_mpicxx_and_mpiexec(prefix, tmp_path):
    source = tmp_path / "main.cpp"
    source.write_text(
        "#include <mpi.h>\n#include <iostream>\n"
        'int main() { MPI_Init(0, 0); std::cout << "C++\\n"; return MPI_Finalize(); }'
    )
    run(prefix / "bin/mpicxx", "-std=c++98", "-pedantic", "-c", source, cwd=tmp_path)
    run(prefix / "bin/mpicxx", "main.o", cwd=tmp_path)
    assert run(prefix / "bin/mpiexec", "-np", 2, "a.out", cwd=tmp_path).stdout == "C++\nC++\n"


def test_show_prints_a_command_that_works(prefix, mpirun, tmp_path):
    program = tmp_path / "it's $odd"
    command = run(prefix / "bin/mpicc", "-show", HERE / "scenarios.c", "-o", program).stdout
    assert not program.exists()
    run("sh", "-c", command)
    assert hello_from(mpirun, program) == HELLO


def test_the_compiler_can_be_chosen(prefix):
    shown = run(prefix / "bin/mpicc", "-show", env={"TROUPE_CC": "ccache clang"}).stdout
    assert shown.startswith("ccache clang -I")


def test_pkg_config(prefix, tmp_path):
    search = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", "troupe", env=search).stdout
    run("cc", HERE / "scenarios.c", "-o", tmp_path / "program", *shlex.split(flags))
    assert run(tmp_path / "program", "hello").stdout == "rank 0 of 1, sum 0\n"


def test_cmake_finds_mpi(prefix, mpirun, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(user C CXX)\n"
        "find_package(MPI 5.0 REQUIRED)\n"
        f'add_executable(program "{HERE}/scenarios.c")\n'
        "target_link_libraries(program MPI::MPI_C)\n"
    )
    run("cmake", "-S", tmp_path, "-B", tmp_path, f"-DMPI_HOME={prefix}")
    run("cmake", "--build", tmp_path)
    assert hello_from(mpirun, tmp_path / "program") == HELLO


def exported_by(library):
    return set(run("nm", "-D", "--defined-only", "-j", library).stdout.split())


def test_only_our_names_are_exported(prefix):
    libraries = list(prefix.glob("lib/**/*.so*"))
    assert libraries
    for library in libraries:
        names = exported_by(library)
        assert bool(names) != bool(re.search("empty|cxx", library.name))

        own = r"P?MPI[XR]?_|troupe_|_Z(T[ISV])?NK?6troupe"
        if "fort" in library.name:
            own += r"|p?mpi|__mpi_"
        if "core" in library.name:
            own += "|__gmon_start__"  # See src/runtime/front_binding.cpp.
        assert [n for n in names if not re.match(own, n)] == []


def test_every_declared_function_is_exported_under_both_names(prefix):
    header = (prefix / "include/troupe/mpi-functions.h").read_text()
    declared = set(re.findall(r"TROUPE_FUNCTION\(\s*\w+,\s*(MPI_\w+)", header))
    extensions = (prefix / "include/mpi-ext.h").read_text()
    declared |= set(re.findall(r"(?:int |FUNCTION\()(MPIX_\w+)", extensions))
    declared |= {f"P{name}" for name in declared}
    declared |= set(re.findall(r"(troupe_\w+)\(", (prefix / "include/troupe.h").read_text()))
    exported = exported_by(prefix / "lib/libmpi_abi.so.1")
    assert {name for name in exported if not name.startswith("troupe_fortran_")} == declared


@pytest.mark.parametrize("node_size", [0, 1, 2])
@pytest.mark.parametrize("example", sorted(ROOT.glob("mpi-examples/*.c")), ids=lambda e: e.stem)
def test_examples_get_the_right_answer(prefix, mpirun, tmp_path, example, node_size):
    run(prefix / "bin/mpicc", "-O2", example, "-o", tmp_path / "example", "-lm")
    settings = OVER_TCP | {"TROUPE_NODE_SIZE": node_size}
    assert run(
        mpirun,
        "--with-ft",
        "ulfm" if example.stem == "survivor" else "no",
        "-n",
        4,
        tmp_path / "example",
        env=settings,
    ).stdout.endswith(": correct\n")
