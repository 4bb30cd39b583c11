"""mpif.h, and the modules of constants, types and small procedures.

The names of these modules and their procedures are part of MPICH's ABI.
"""

from pathlib import Path

import callbacks
from constants import Constant
from signatures import HANDLES

HERE = Path(__file__).resolve().parent

# Their addresses are known to src/fortran/arguments.h.
MARKERS = """\
INTEGER MPI_BOTTOM, MPI_IN_PLACE, MPI_BUFFER_AUTOMATIC(1)
INTEGER MPI_UNWEIGHTED(1), MPI_WEIGHTS_EMPTY(1)
INTEGER MPI_STATUS_IGNORE(MPI_STATUS_SIZE), MPI_ERRCODES_IGNORE(1)
INTEGER MPI_STATUSES_IGNORE(MPI_STATUS_SIZE,1)
CHARACTER MPI_ARGVS_NULL(1,1), MPI_ARGV_NULL(1)
COMMON /MPIPRIV1/ MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE
COMMON /MPIPRIV2/ MPI_STATUSES_IGNORE, MPI_ERRCODES_IGNORE
COMMON /MPIPRIVC/ MPI_ARGVS_NULL, MPI_ARGV_NULL
COMMON /MPIFCMB5/ MPI_UNWEIGHTED
COMMON /MPIFCMB9/ MPI_WEIGHTS_EMPTY
COMMON /MPIFCMBA/ MPI_BUFFER_AUTOMATIC
SAVE /MPIPRIV1/, /MPIPRIV2/, /MPIPRIVC/
SAVE /MPIFCMB5/, /MPIFCMB9/, /MPIFCMBA/"""
FUNCTIONS = {
    "WTIME": "REAL(KIND=8)",
    "WTICK": "REAL(KIND=8)",
    "AINT_ADD": "INTEGER(KIND=8)",
    "AINT_DIFF": "INTEGER(KIND=8)",
}
FLAGS = ["MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"]
SIZED = {"ch1": "character", "l4": "logical", "r4": "real(4)", "r8": "real(8)", "r16": "real(16)"}
SIZED |= {f"i{size}": f"integer({size})" for size in (1, 2, 4, 8)}
SIZED |= {f"cx{2 * size}": f"complex({size})" for size in (4, 8, 16)}
MODERN_SIZED = {"character": "character(*)", "logical": "logical"}
MODERN_SIZED |= {f"xint{8 * size}": f"integer({size})" for size in (1, 2, 4, 8)}
MODERN_SIZED |= {
    f"x{kind}{8 * size}": f"{kind}({size})" for kind in ("real", "complex") for size in (4, 8, 16)
}


def legacy_declarations(values: dict[str, Constant], has_interfaces: bool) -> list[str]:
    lines = []
    for name, each in values.items():
        kind = "(KIND=8)" if each.type == "MPI_Offset" else ""
        lines += [f"INTEGER{kind} {name}", f"PARAMETER ({name}={each.number})"]
    for name in FLAGS:
        lines += [f"LOGICAL {name}", f"PARAMETER ({name}=.{str(has_interfaces).upper()}.)"]
    for kind in ("COMM_", "TYPE_", "WIN_", ""):
        lines += [f"EXTERNAL MPI_{kind}{name}_FN" for name in ("DUP", "NULL_COPY", "NULL_DELETE")]
    return [*lines, "EXTERNAL MPI_CONVERSION_FN_NULL", *MARKERS.splitlines()]


def include_file(values: dict[str, Constant]) -> str:
    """Both fixed and free form can read it."""
    lines = legacy_declarations(values, has_interfaces=False)
    for name, result in FUNCTIONS.items():
        lines += [f"EXTERNAL MPI_{name}, PMPI_{name}", f"{result} MPI_{name}, PMPI_{name}"]
    return "! MPI for Fortran. Generated.\n" + "".join(f"      {line}\n" for line in lines)


def module(name: str, *parts: str) -> str:
    return "\n".join([f"module {name}", *parts, "end module\n"])


def types(handles: list[str], status: list[str]) -> str:
    lines = [f"type, bind(c) :: {name}\ninteger(c_int) :: MPI_VAL\nend type" for name in handles]
    fields = [f"integer(c_int) :: {name}" for name in status]
    return "\n".join([*lines, "type, bind(c) :: MPI_Status", *fields, "end type"])


def comparisons(handles: list[str], forms: dict[str, tuple[bool, bool]]) -> tuple[str, str]:
    """Each form is a pattern for names, and whether each operand is a handle or a bare integer."""
    generics, bodies = [], []
    for word, operator in (("eq", "=="), ("neq", "/=")):
        generics.append(f"interface operator({operator})")
        for handle in handles:
            for pattern, are_handles in forms.items():
                name = pattern.format(handle=handle, kind=handle.partition("_")[2], word=word)
                generics.append(f"module procedure {name}")
                bodies.append(f"elemental logical function {name}(left, right)")
                operands = []
                for side, is_handle in zip(("left", "right"), are_handles, strict=True):
                    bodies.append(
                        f"{f'type({handle})' if is_handle else 'integer'}, intent(in) :: {side}"
                    )
                    operands.append(side + "%MPI_VAL" * is_handle)
                bodies.append(f"{name} = {operator.join(operands)}\nend function")
        generics.append("end interface")
    return "\n".join(generics), "\n".join(bodies)


def sizeof(operands: dict[str, str], optional: str) -> tuple[str, str]:
    """The operands are declarations of x, by the ends of their procedures' names."""
    names = "\n".join(f"module procedure mpi_sizeof_{name}" for name in operands)
    bodies = [
        f"subroutine mpi_sizeof_{name}(x, size, ierror)\n{operand}\ninteger, intent(out) :: size\n"
        f"integer{optional}, intent(out) :: ierror\nsize = storage_size(x) / 8\n"
        f"{'if (present(ierror)) ' if optional else ''}ierror = 0\nend subroutine"
        for name, operand in operands.items()
    ]
    return f"interface MPI_Sizeof\n{names}\nend interface", "\n".join(bodies)


def status_copies(size: int, is_mpich: bool) -> str:
    shapes = {
        "f08": "type(MPI_Status) :: {}",
        "c": "type(MPI_Status) :: {}",
        "f": f"integer :: {{}}({size})",
    }
    lines = []
    for source, target in (("f", "f08"), ("f08", "f"), ("c", "f08"), ("f08", "c")):
        names = [f"{source}_status", f"{target}_status"]
        for prefix in ("", "P"):
            lines += [
                f"subroutine {prefix}MPI_Status_{source}2{target}({', '.join(names)}, ierror)",
                *map(str.format, (shapes[source], shapes[target]), names),
                "integer, optional :: ierror\nif (present(ierror)) ierror = 0",
                f"{names[1]} = transfer({names[0]}, {names[1]})\nend subroutine",
            ]
        if is_mpich and "c" in (source, target):
            lines += [
                f"elemental subroutine MPI_Status_{target}_assign_{source}(left, right)",
                "type(MPI_Status), intent(out) :: left\ntype(MPI_Status), intent(in) :: right",
                "left = right\nend subroutine",
            ]
    return "\n".join(lines)


def modern_constants(values: dict[str, Constant]) -> str:
    lines = [f"logical, parameter :: {name} = .true." for name in FLAGS]
    for name, each in values.items():
        if each.type in HANDLES:
            lines.append(f"type({each.type}), parameter :: {name} = {each.type}({each.number})")
        else:
            kind = "(8)" if each.type == "MPI_Offset" else ""
            lines.append(f"integer{kind}, parameter :: {name} = {each.number}")
    return "\n".join(lines)


def modules(values: dict[str, Constant], is_mpich: bool) -> str:
    status = [f"hidden_{place}" for place in range(values["MPI_STATUS_SIZE"].number)]
    for name in ("MPI_SOURCE", "MPI_TAG", "MPI_ERROR"):
        status[values[name].number - 1] = name
    if is_mpich:  # Its programs refer to these, though Troupe's datatypes have no such markers.
        values = values | {
            "MPI_LB": Constant(0x4C000010, "MPI_Datatype"),
            "MPI_UB": Constant(0x4C000011, "MPI_Datatype"),
        }
    handles = [*HANDLES, *["MPIX_Stream"] * is_mpich]
    preamble = "use, intrinsic :: iso_c_binding, only: c_int\nimplicit none\nprivate :: c_int"

    operators, operator_bodies = comparisons(handles, {"{kind}{word}": (True, True)})
    legacy = module(
        "mpi_constants",
        preamble,
        *legacy_declarations(values, has_interfaces=True),
        types(handles, status),
        operators,
        "contains",
        operator_bodies,
    )
    operands = {name: f"{kind}, intent(in) :: x" for name, kind in SIZED.items()}
    operands |= {f"{name}v": f"{kind}, intent(in) :: x(*)" for name, kind in SIZED.items()}
    generic, bodies = sizeof(operands, "")
    sizes = module("mpi_sizeofs", generic, "contains", bodies)

    operators, operator_bodies = comparisons(
        handles,
        {
            "{handle}_{word}": (True, True),
            "{handle}_f08_{word}_f": (True, False),
            "{handle}_f_{word}_f08": (False, True),
        },
    )
    operands = {name: f"{kind}, intent(in) :: x(..)" for name, kind in MODERN_SIZED.items()}
    generic, bodies = sizeof(operands, ", optional")
    modern = module(
        "mpi_f08_types",
        preamble,
        types(handles, status),
        operators,
        generic,
        "contains",
        operator_bodies,
        bodies,
        status_copies(len(status), is_mpich),
    )
    compiled = module("mpi_f08_compile_constants", "use mpi_f08_types", modern_constants(values))
    return "".join(
        [legacy, sizes, modern, compiled, (HERE / "markers.f90").read_text(), callbacks.module()]
    )
