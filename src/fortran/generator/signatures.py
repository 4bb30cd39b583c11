"""Reads the functions' C signatures, and says what each parameter is in Fortran."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
KINDS = "Comm Datatype Errhandler File Group Info Message Op Request Session Win"
HANDLES = [f"MPI_{name}" for name in KINDS.split()]
# C has only ints and pointers for these, so they are told by their names.
LOGICALS = {"commute", "flag", "high", "is_set", "periods", "remain_dims", "reorder", "weighted"}
LOGICALS |= {"logical_false", "logical_true"}
WEIGHTS = {"weights", "sourceweights", "destweights"}
ADDRESSES = {"baseptr", "buffer_addr"}
# These go on using a buffer when they return, and no request says until when.
KEEPS_BUFFER = re.compile(r"MPI_(\w*attach\w*|Win_(create|detach)|Free_mem)(_c)?")
# These use a buffer until a synchronisation call, or else want its address.
OUTLIVES_CALL = re.compile(
    r"MPI_(Put|Get|Accumulate|Get_accumulate|Fetch_and_op|Compare_and_swap|Get_address)(_c)?"
)
ONLY_IN_C = re.compile(r"MPI_T_\w+|\w+_(to|from)int")
DEPRECATED = {"MPI_Attr_delete", "MPI_Keyval_free"}


class Kind(Enum):
    INTEGER = auto()
    LOGICAL = auto()
    HANDLE = auto()
    STATUS = auto()
    STRING = auto()
    STRINGS = auto()
    BUFFER = auto()
    ADDRESS = auto()  # Where the function puts one.
    CALLBACK = auto()


@dataclass(frozen=True)
class Parameter:
    name: str
    base: str  # Its C type, without const, stars and brackets.
    kind: Kind
    is_array: bool
    is_by_value: bool
    is_input: bool


@dataclass(frozen=True)
class Function:
    name: str
    result: str  # An int is the error code.
    parameters: list[Parameter]
    callee: str
    is_legacy: bool

    @property
    def is_large(self) -> bool:
        return self.name.endswith("_c")

    @property
    def has_buffer(self) -> bool:
        return any(each.kind is Kind.BUFFER for each in self.parameters)

    @property
    def needs_own_address(self) -> bool:
        """Whether a temporary copy of a buffer would not do."""
        return self.has_buffer and (
            self.parameters[-1].name == "request"
            or any(each.fullmatch(self.name) for each in (KEEPS_BUFFER, OUTLIVES_CALL))
        )

    def binding_label(self, is_modern: bool) -> str:
        """The standard's name for a bind(C) procedure that takes descriptors."""
        return self.name + ("_f08ts" if is_modern else "_fts")

    @property
    def modern_name(self) -> str:
        """Of the specific procedure in mpi_f08."""
        return self.name + ("_f08ts" if self.has_buffer else "_f08")


def kind_of(function: str, name: str, base: str, depth: int) -> Kind:
    if name in LOGICALS and "agree" not in function:
        return Kind.LOGICAL
    if base == "void":
        return Kind.ADDRESS if name in ADDRESSES else Kind.BUFFER
    if base == "char":
        return Kind.STRING if depth == 1 else Kind.STRINGS
    if "function" in base.lower():
        return Kind.CALLBACK
    if base == "MPI_Status":
        return Kind.STATUS
    return Kind.HANDLE if base in HANDLES else Kind.INTEGER


def read_parameter(function: str, text: str) -> Parameter:
    *qualifiers, base, name = re.findall(r"[A-Za-z]\w*", text)
    depth = text.count("*") + text.count("[")
    kind = kind_of(function, name, base, depth)
    is_array = "[" in text or name in WEIGHTS or name.startswith("array_of_")
    return Parameter(
        "index" if name == "indx" else name,
        base,
        kind,
        is_array and kind is not Kind.STRING,
        is_by_value=depth == 0,
        is_input=depth == 0 or "const" in qualifiers,
    )


def read_all(partition_count: str) -> list[Function]:
    text = (ROOT / "include/troupe/mpi-functions.h").read_text()
    text = text.replace("TROUPE_PARTITION_COUNT", partition_count)
    extensions = (ROOT / "include/mpi-ext.h").read_text()
    for name, parameters in re.findall(r"_FAULT_FUNCTION\((MPIX_\w+),([^)]*)", extensions):
        text += f"TROUPE_FUNCTION(int, {name}, ({parameters}))"
    text += (ROOT / "src/fortran/adapters.h").read_text()

    functions = {}
    pattern = r"(TROUPE_FUNCTION|ADAPTER|LEGACY)\(\s*(\w+),\s*(MPIX?_\w+),\s*\(([^)]*)\)"
    for macro, result, name, parameters in re.findall(pattern, text):
        words = [each for each in parameters.split(",") if each.strip() not in ("void", "...")]
        functions[name] = Function(
            name,
            result,
            [read_parameter(name, each) for each in words],
            f"P{name}" if macro == "TROUPE_FUNCTION" else f"fortran_{name}",
            macro == "LEGACY" or name in DEPRECATED,
        )
    return [each for name, each in functions.items() if not ONLY_IN_C.fullmatch(name)]
