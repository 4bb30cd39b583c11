"""The abstract interfaces of mpi_f08, and the procedures that the standard has for them."""


def module() -> str:
    address = "integer(MPI_ADDRESS_KIND)"
    state, datatype = f"{address} extra_state", "type(MPI_Datatype) datatype"
    shapes = {
        "MPI_Grequest_query_function": f"{state}; type(MPI_Status) status; integer ierror",
        "MPI_Grequest_free_function": f"{state}; integer ierror",
        "MPI_Grequest_cancel_function": f"{state}; logical complete; integer ierror",
        "MPI_Datarep_extent_function": f"{datatype}; {address} extent; {state}; integer ierror",
    }
    bodies = {}
    for large, count in (("", "integer"), ("_c", "integer(MPI_COUNT_KIND)")):
        shapes[f"MPI_User_function{large}"] = (
            f"type(c_ptr),value invec; type(c_ptr),value inoutvec; {count} len; {datatype}"
        )
        shapes[f"MPI_Datarep_conversion_function{large}"] = shape = (
            f"type(c_ptr),value userbuf; {datatype}; {count} count; type(c_ptr),value filebuf; "
            f"integer(MPI_OFFSET_KIND) position; {state}; integer ierror"
        )
        bodies[f"MPI_CONVERSION_FN_NULL{large}"] = shape, "ierror = MPI_ERR_CONVERSION"
    for kind in ("Comm", "File", "Session", "Win"):
        shapes[f"MPI_{kind}_errhandler_function"] = f"type(MPI_{kind}) owner; integer error_code"
    for kind, handle in (("Comm", "Comm"), ("Type", "Datatype"), ("Win", "Win")):
        start = f"type(MPI_{handle}) owner; integer keyval; {address}"
        values = f"{address} value_in; {address} value_out"
        copy = f"{start} extra_state; {values}; logical flag; integer ierror"
        erase = f"{start} value_in; {state}; integer ierror"
        shapes |= {
            f"MPI_{kind}_copy_attr_function": copy,
            f"MPI_{kind}_delete_attr_function": erase,
        }
        bodies[f"MPI_{kind}_DUP_FN"] = copy, "value_out = value_in; flag = .true.; ierror = 0"
        bodies[f"MPI_{kind}_NULL_COPY_FN"] = copy, "flag = .false.; ierror = 0"
        bodies[f"MPI_{kind}_NULL_DELETE_FN"] = erase, "ierror = 0"

    def subroutine(name: str, shape: str, opening: str, body: str = "") -> str:
        parameters = [each.split() for each in shape.split(";")]
        names = ", ".join(parameter for _, parameter in parameters)
        declarations = "\n".join(" :: ".join(each) for each in parameters)
        return f"subroutine {name}({names})\n{opening}\n{declarations}\n{body}\nend subroutine"

    return "\n".join(
        [
            "module mpi_f08_callbacks",
            "use, intrinsic :: iso_c_binding, only: c_ptr",
            "use mpi_f08_compile_constants\nprivate :: c_ptr",
            "abstract interface",
            *(subroutine(name, shape, "import") for name, shape in shapes.items()),
            "end interface\ncontains",
            *(subroutine(name, shape, "", body) for name, (shape, body) in bodies.items()),
            "end module\n",
        ]
    )
