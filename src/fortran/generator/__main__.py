"""Writes the Fortran bindings for one ABI.

Usage: python -B src/fortran/generator MPI_HEADER OUTPUT_FOLDER

The table of signatures is include/troupe/mpi-functions.h, which C programs are compiled against,
with the exceptions in src/fortran/adapters.h. Every procedure is a small C function that calls its
PMPI_ twin, so the modules hold little but interfaces.
"""

import sys
from pathlib import Path

import bindings
import constants
import foundations
import interfaces
import signatures

header, folder = map(Path, sys.argv[1:])
macros = constants.read_macros(header, signatures.ROOT / "include/mpi-ext.h")
values = constants.evaluate(macros)
functions = signatures.read_all(macros.get("TROUPE_PARTITION_COUNT", "int"))
is_mpich = macros.get("TROUPE_ABI_FILE") == '"mpi/abi/mpich.h"'

folder.mkdir(parents=True, exist_ok=True)
for name, text in {
    "bindings.c": bindings.source(functions, is_mpich),
    "mpif.h": foundations.include_file(values),
    "foundations.f90": foundations.modules(values, is_mpich),
    "interfaces.f90": interfaces.modules(functions),
}.items():
    (folder / name).write_text(text)
