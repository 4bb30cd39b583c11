"""Reads the values of the constants from an mpi.h."""

import ctypes
import re
from dataclasses import dataclass
from pathlib import Path

from signatures import HANDLES

ONLY_IN_C = re.compile(r"MPI_(T|F|ABI)_\w+")


@dataclass(frozen=True)
class Constant:
    number: int
    type: str = "int"  # In C.


def read_macros(*headers: Path) -> dict[str, str]:
    """The first definition of each."""
    text = re.sub(r"/\*.*?\*/", "", "".join(map(Path.read_text, headers)), flags=re.S)
    return dict(reversed(re.findall(r"^#define (\w+) +(\S.*?) *$", text, re.M)))


def fortran_form(name: str, macros: dict[str, str]) -> str:
    """A macro's text, with the header's TROUPE_FORTRAN_<name> in place of a handle's address."""
    text = macros[name].replace(" ", "")
    address = re.match(r"\(*(MPI_\w+)\)&", text)
    return f"({address[1]}){macros[f'TROUPE_FORTRAN_{name}']}" if address else text


def evaluate(macros: dict[str, str]) -> dict[str, Constant]:
    """Those that are numbers or handles, and the ones that only Fortran has."""
    values = {}
    for name, text in reversed(macros.items()):
        meant = text if text in macros else name  # Some are other names for a constant.
        value = re.fullmatch(
            r"\(*(?:(MPI_\w+)\))?(-?(?:0x[0-9a-fA-F]+|\d+))\)*", fortran_form(meant, macros)
        )
        if (
            value
            and name.startswith("MPI")
            and (value[1] or "int") in [*HANDLES, "int", "MPI_Offset"]
        ):
            # Fortran has no unsigned integers, and some of MPICH's handles have the top bit set.
            number = ctypes.c_int32(int(value[2], 0)).value
            values[name] = Constant(number, value[1] or "int")

    own = {"MPI_STATUS_SIZE": values["MPI_F_STATUS_SIZE"].number, "MPI_INTEGER_KIND": 4}
    own |= {
        f"MPI_{name}": values[f"MPI_F_{name}"].number + 1 for name in ("SOURCE", "TAG", "ERROR")
    }
    own |= {f"MPI_{name}_KIND": 8 for name in ("ADDRESS", "COUNT", "OFFSET")}
    # A string has no terminating zero.
    own |= {name: each.number - 1 for name, each in values.items() if name.startswith("MPI_MAX_")}
    values |= {name: Constant(number) for name, number in own.items()}
    return {name: each for name, each in values.items() if not ONLY_IN_C.fullmatch(name)}
