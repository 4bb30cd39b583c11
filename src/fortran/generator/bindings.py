"""The C functions that Fortran calls. Those of mpi_f08 differ only in how a buffer is passed."""

import re
from dataclasses import dataclass, field

import descriptors
from signatures import KEEPS_BUFFER, ROOT, WEIGHTS, Function, Kind, Parameter

# With an array section, each of these is done as its request form, so that the copy can be freed.
ACCESSES = re.compile(r"MPI_(Put|Get|Accumulate|Get_accumulate)(_c)?")
TRIMMED_AT_BOTH_ENDS = {"key", "value", "filename", "command", "port_name", "service_name"}
# Elsewhere a spawn's arrays need not be valid.
IS_ROOT = "is_root(*root, PMPI_Comm_fromint(*comm))"
COUNT_AT_ROOT = f"({IS_ROOT} ? *count : 0)"
ROOMS = {"buflen", "pset_len"}
WITH_POINTER_FORM = {
    "MPI_Alloc_mem",
    "MPI_Win_allocate",
    "MPI_Win_allocate_shared",
    "MPI_Win_shared_query",
}


@dataclass
class Body:
    """One binding, as its parameters are added."""

    function: Function
    is_modern: bool
    parameters: list[str] = field(default_factory=list)
    string_lengths: list[str] = field(default_factory=list)
    before: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    has_copies: bool = False

    def add(self, each: Parameter) -> None:
        name = each.name
        c_type, argument = f"{each.base}*", f"*{name}" if each.is_by_value else name
        if each.kind is Kind.HANDLE:
            c_type, argument = "int*", self.handle(each)
        elif each.kind is Kind.BUFFER:
            c_type, argument = "FortranArray*" if self.is_modern else "void*", self.buffer(each)
        elif each.kind is Kind.STRING:
            argument = self.string(each)
        elif each.kind is Kind.STRINGS:
            argument = self.strings(each)
        elif name == "array_of_errcodes":
            argument = f"to_codes({name})"
        elif each.kind is Kind.STATUS:
            argument = f"to_status({name})"
        elif name in WEIGHTS:
            argument = f"to_weights({name})"
        elif name == "ranges":
            c_type = "void*"
        elif name == "buffer_addr" and not self.is_modern:
            argument = f"((void){name}, &(void*){{NULL}})"  # Old Fortran has nowhere to put it.
        elif name in ROOMS:
            self.before.append(f"int room = to_room(*{name});")
            self.after.append(f"if (room != to_room(*{name})) *{name} = room - 1;")
            argument = "&room"
        elif name == "index" and not each.is_array:
            self.after.append(f"if (code == MPI_SUCCESS) give_index({name});")
        elif name == "array_of_indices":
            has_indices = "code == MPI_SUCCESS || code_is_in_status(code)"
            self.after.append(f"if ({has_indices}) give_indices({name}, *outcount);")
        self.parameters.append(f"{c_type} {name}")
        self.arguments.append(argument)

    def handle(self, each: Parameter) -> str:
        name = each.name
        prefix = "PMPI_Type" if each.base == "MPI_Datatype" else f"P{each.base}"
        if each.is_by_value:
            return f"{prefix}_fromint(*{name})"
        if not each.is_array:
            self.before.append(f"{each.base} c_{name} = {prefix}_fromint(*{name});")
            self.after.append(f"*{name} = {prefix}_toint(c_{name});")
            return f"&c_{name}"
        count = self.length_of(name)
        self.before.append(f"TEMPORARY void* c_{name} = to_{each.base}_array({name}, {count});")
        if not each.is_input:
            self.after.append(f"give_{each.base}_array(c_{name}, {name}, {count});")
        return f"c_{name}"

    def length_of(self, array: str) -> str:
        names = [each.name for each in self.function.parameters]
        if array == "array_of_info":
            return COUNT_AT_ROOT
        if array not in ("sendtypes", "recvtypes"):
            return next(
                f"*{name}" for name in ("max_datatypes", "incount", "count") if name in names
            )
        comm = "PMPI_Comm_fromint(*comm)"
        if "eighbor" in self.function.name:
            return f"count_neighbours({comm}, {int(array == 'sendtypes')})"
        sent = "to_buffer(sendbuf->base)" if self.is_modern else "to_buffer(sendbuf)"
        unless_ignored = f"{sent} == MPI_IN_PLACE ? 0 : " if array == "sendtypes" else ""
        return f"{unless_ignored}count_partners({comm})"

    def buffer(self, each: Parameter) -> str:
        name = each.name
        if not self.is_modern:
            return f"to_buffer({name})"
        if KEEPS_BUFFER.fullmatch(self.function.name):
            refusal = f'troupe_fortran_refuse_section("{self.function.name}")'
            self.before.append(
                f"if (!is_contiguous({name})) {{ give_code({refusal}, ierror); return; }}"
            )
        elif name != "location" and not re.search("_end|Fetch_and_op|_swap", self.function.name):
            self.has_copies = True
            self.before.append(
                f"void* c_{name} = to_contiguous({name}, &copies, {int(not each.is_input)});"
            )
            return f"c_{name}"
        return f"to_buffer({name}->base)"

    def string(self, each: Parameter) -> str:
        name = each.name
        self.string_lengths.append(f"size_t {name}_length")
        if each.is_input:
            text = f"to_string({name}, {name}_length, {int(name in TRIMMED_AT_BOTH_ENDS)})"
            self.before.append(f"TEMPORARY char* c_{name} = {text};")
        else:
            self.before.append(f"Answer c_{name}; *c_{name} = no_answer;")
            self.after.append(f"give_string(c_{name}, {name}, {name}_length);")
        return f"c_{name}"

    def strings(self, each: Parameter) -> str:
        """Only the calls that spawn have them."""
        name = each.name
        self.string_lengths.append(f"size_t {name}_length")
        convert, count = {
            "argv": ("to_arguments", f"({IS_ROOT} ? 1 : 0)"),
            "array_of_argv": ("to_argument_lists", COUNT_AT_ROOT),
            "array_of_commands": ("to_commands", COUNT_AT_ROOT),
        }[name]
        self.before.append(f"TEMPORARY void* c_{name} = {convert}({name}, {name}_length, {count});")
        return f"c_{name}"

    def text(self, symbol: str) -> str:
        function = self.function
        arguments = ", ".join(self.arguments)
        call = f"{function.callee}({arguments})"
        if function.result != "int":
            statement = f"{call};" if function.result == "void" else f"return {call};"
            parameters = ", ".join(self.parameters) or "void"
            return f"{function.result} {symbol}({parameters}) {{ {statement} }}"
        lines = [*self.before, f"const int code = {call};"]
        if self.has_copies:
            if ACCESSES.fullmatch(function.name):
                start = f"PMPI_R{function.name[4:].lower()}({arguments}, &request)"
                lines[-1:] = [
                    "MPI_Request request = MPI_REQUEST_NULL;",
                    f"const int code = copies == NULL ? {call} : wait_for({start}, &request);",
                ]
            has_request = function.parameters[-1].name == "request"
            request = "code == MPI_SUCCESS ? &c_request : NULL" if has_request else "NULL"
            lines = [
                "FortranCopies* copies = NULL;",
                *lines,
                f"if (copies != NULL) troupe_fortran_copy_out(copies, {request});",
            ]
        lines += [*self.after, "give_code(code, ierror);"]
        parameters = ", ".join([*self.parameters, "int* ierror", *self.string_lengths])
        return f"void {symbol}({parameters}) {{\n  " + "\n  ".join(lines) + "\n}"


def legacy_symbols(name: str) -> list[str]:
    """As each of a compiler's options would have it."""
    forms = [name.lower() + "_", name.lower() + "__", name.lower(), name.upper()]
    return forms + [("P" if each.isupper() else "p") + each for each in forms]


def modern_symbols(name: str) -> list[str]:
    """MPICH has a name of its own for the profiling twin."""
    symbol = name.lower() + "_"
    return [symbol, "p" + symbol, "p" + symbol.replace("_", "r_", 1)]


def aliases(symbols: list[str], target: str) -> str:
    lines = "".join(rf".weak {each}\n.set {each}, {target}\n" for each in symbols)
    return f'__asm__("{lines}");'


def bind(function: Function) -> list[str]:
    legacy = [] if function.is_large else legacy_symbols(function.name)
    if function.name in WITH_POINTER_FORM:
        legacy += legacy_symbols(function.name + "_cptr")
    modern = modern_symbols(function.modern_name)
    if not function.has_buffer and all(each.name != "buffer_addr" for each in function.parameters):
        legacy, modern = legacy + modern, []
    parts = []
    for is_modern, symbols in ((False, legacy), (True, modern)):
        if symbols:
            body = Body(function, is_modern)
            for each in function.parameters:
                body.add(each)
            target = f"{'modern' if is_modern else 'legacy'}_{function.name}"
            parts += [body.text(target), aliases(symbols, target)]
    return parts


def attribute_callbacks() -> list[str]:
    parts = []
    for kind in ("COMM_", "TYPE_", "WIN_", ""):
        parts += [
            aliases(legacy_symbols(f"MPI_{kind}DUP_FN"), "share_wide" if kind else "share_narrow"),
            aliases(legacy_symbols(f"MPI_{kind}NULL_COPY_FN"), "copy_nothing"),
            aliases(legacy_symbols(f"MPI_{kind}NULL_DELETE_FN"), "erase_nothing"),
        ]
    return parts


def mpich_extensions() -> list[str]:
    """MPICH's extra variables, and its extra functions, which raise an error that names them."""
    parts = ['#include "fortran/mpich_markers.h"']
    table = (ROOT / "src/mpi/mpich/extensions.h").read_text()
    for name, count, form in re.findall(r"X\((MPIX_\w+), (\d+), (f08\w*)\)", table):
        parameters = "".join(f"UNUSED void* unused_{each}, " for each in range(int(count)))
        symbols = [*legacy_symbols(name), *modern_symbols(f"{name}_{form}")]
        refusal = f"P{name}()"
        parts += [f"int P{name}(void);"]
        body = f"({parameters}int* ierror) {{ give_code({refusal}, ierror); }}"
        parts += [f"void legacy_{name}{body if int(count) else f'(void) {{ {refusal}; }}'}"]
        parts += [aliases(symbols, f"legacy_{name}")]
    return parts


def source(functions: list[Function], is_mpich: bool) -> str:
    parts = ["/* Generated. */", "#include <mpi-ext.h>", '#include "fortran/adapters.h"']
    parts += ['#include "fortran/spawn_arguments.h"']
    parts += [part for function in functions for part in bind(function)]
    parts += attribute_callbacks()
    parts += mpich_extensions() if is_mpich else descriptors.definitions(functions)
    return "\n".join(parts) + "\n"
