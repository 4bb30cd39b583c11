"""The modules mpi and mpi_f08."""

from signatures import Function, Kind, Parameter

INTEGERS = {
    "int": "integer",
    "MPI_Aint": "integer(8)",
    "MPI_Count": "integer(8)",
    "MPI_Offset": "integer(8)",
}
RESULTS = {"double": "real(8)", "MPI_Aint": "integer(8)"}
DIMENSIONS = {"ranges": "(3, *)", "array_of_argv": "(count, *)"}


def type_of(each: Parameter, is_modern: bool) -> str:
    match each.kind:
        case Kind.INTEGER:
            return INTEGERS[each.base]
        case Kind.LOGICAL:
            return "logical"
        case Kind.HANDLE | Kind.STATUS:
            return f"type({each.base})" if is_modern else "integer"
        case Kind.STRING | Kind.STRINGS:
            return "character(*)"
        case Kind.CALLBACK:
            return "external"
        case Kind.ADDRESS if is_modern:
            return "type(c_ptr)"
    return "type(*), dimension(..), asynchronous" if is_modern else "type(*), dimension(*)"


def declaration(each: Parameter, is_modern: bool) -> str:
    name = each.name
    if each.kind in (Kind.BUFFER, Kind.ADDRESS) and not is_modern:
        return f"!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n{type_of(each, is_modern)} :: {name}"
    shape = DIMENSIONS.get(name, "(*)" if each.is_array else "")
    if each.kind is Kind.STATUS and not is_modern:
        shape = "(MPI_STATUS_SIZE, *)" if each.is_array else "(MPI_STATUS_SIZE)"
    intent = ", intent(in)" if each.is_input and each.kind is not Kind.BUFFER else ""
    return f"{type_of(each, is_modern)}{intent} :: {name}{shape}"


def procedure(function: Function, prefix: str, is_modern: bool) -> str:
    name = prefix + (function.modern_name if is_modern else function.name)
    names = [each.name for each in function.parameters]
    lines = [
        declaration(each, is_modern or (each.kind is Kind.BUFFER and function.needs_own_address))
        for each in function.parameters
    ]
    if function.result == "int":
        names.append("ierror")
        lines.append(f"integer{', optional' * is_modern}, intent(out) :: ierror")
    opening = f"{RESULTS[function.result]} function" if function.result in RESULTS else "subroutine"
    heading = f"{opening} {name}({', '.join(names)})"
    if function.needs_own_address:
        heading += f' bind(c, name="{prefix}{function.binding_label(is_modern)}")'
    return "\n".join([heading, "import", *lines, "end"])


def generics(functions: list[Function]) -> dict[str, list[Function]]:
    """A large-count form joins its twin, unless a compiler could not tell them apart."""
    found: dict[str, list[Function]] = {}
    for function in sorted(functions, key=lambda each: each.name):
        twins = found.get(function.name.removesuffix("_c"), [])
        types = [type_of(each, True) for each in function.parameters]
        if twins and types != [type_of(each, True) for each in twins[0].parameters]:
            twins.append(function)
        else:
            found[function.name] = [function]
    return found


def modules(functions: list[Function]) -> str:
    functions = [each for each in functions if not each.is_legacy]
    lines = ["module mpi", "use mpi_constants", "use mpi_sizeofs", "implicit none", "interface"]
    lines += [
        procedure(each, prefix, False)
        for each in functions
        for prefix in ("", "P")
        if not each.is_large
    ]
    lines += ["end interface", "end module", "module mpi_f08"]
    lines += ["use, intrinsic :: iso_c_binding, only: c_ptr"]
    lines += [
        f"use mpi_f08_{name}" for name in ("compile_constants", "link_constants", "callbacks")
    ]
    lines += ["implicit none"]
    for name, forms in generics(functions).items():
        for prefix in ("", "P"):
            specifics = [procedure(each, prefix, True) for each in forms]
            lines += [f"interface {prefix}{name}", *specifics, "end interface"]
    return "\n".join([*lines, "end module\n"])
