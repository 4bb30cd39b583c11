"""Keeps the list of missing functions in docs/coverage.md true."""

import re
import sys

from shell import ROOT, run

# Every argument is MPI_COMM_WORLD. A function that is missing looks at nothing else.
CALLER = """
import ctypes, sys
mpi = ctypes.CDLL(sys.argv[1])
world, errors_return = ctypes.c_void_p(0x101), ctypes.c_void_p(0x143)
mpi.MPI_Init(None, None)
mpi.MPI_Comm_set_errhandler(world, errors_return)
text = ctypes.create_string_buffer(512)
for name in sys.argv[2:]:
    mpi.MPI_Error_string(mpi[name](*[world] * 13), text, ctypes.byref(ctypes.c_int()))
    print(text.value.decode())
"""


def test_the_page_lists_exactly_the_functions_that_refuse(prefix):
    header = (prefix / "include/troupe/mpi-functions.h").read_text()
    declared = re.findall(r"TROUPE_FUNCTION\(\s*\w+,\s*(MPI_\w+)", header)
    section = (ROOT / "docs/coverage.md").read_text().split("\n## ")[1]
    patterns = re.findall(r"`(MPI_[A-Z][a-z_]*\*?)`", section)
    listed = {
        name
        for name in declared
        for pattern in patterns
        if re.fullmatch(pattern.replace("*", r"\w+") + "(_c)?", name)
    }

    source = (ROOT / "src/mpi/unsupported.cpp").read_text()
    entries = re.findall(r"TROUPE_ENTRY(_AND_LARGE)?\((MPI_\w+)", source)
    assert listed == {name for _, name in entries} | {f"{n}_c" for large, n in entries if large}

    output = run(sys.executable, "-c", CALLER, prefix / "lib/libmpi_abi.so.1", *listed).stdout
    assert re.findall(r"(MPI_\w+): .*\(MPI_ERR_UNSUPPORTED_OPERATION\)", output) == list(listed)
