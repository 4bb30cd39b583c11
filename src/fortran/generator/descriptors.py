"""The bind(C) procedures, which the modules use for the calls that need an array's own address.

For any other interface gfortran may pass a temporary copy, as it does of `records%field`, and free
it when the call returns. Each of these hands on to an ordinary procedure, where a profiler sees it.
"""

from signatures import Function, Kind


def definition(function: Function, prefix: str, is_modern: bool) -> str:
    names = [each.name for each in function.parameters] + ["ierror"]
    buffers = [each.name for each in function.parameters if each.kind is Kind.BUFFER]

    def call(symbol: str, buffer_form: str) -> str:
        local = f"{prefix}{symbol}_{'modern' if is_modern else 'legacy'}"
        arguments = [buffer_form.format(name) if name in buffers else name for name in names]
        types = ", ".join(["void*"] * len(names))
        return (
            f'{{ extern void {local}({types}) __asm__("{(prefix + symbol).lower()}_"); '
            f"{local}({', '.join(arguments)}); }}"
        )

    lines = [f"FortranArray own_{name}; from_descriptor({name}, &own_{name});" for name in buffers]
    if not is_modern:
        condition = " && ".join(f"is_contiguous(&own_{name})" for name in buffers)
        lines.append(f"if ({condition}) {call(function.name, 'own_{}.base')} else")
    lines.append(call(function.modern_name, "&own_{}"))
    parameters = ", ".join(f"void* {name}" for name in names)
    symbol = prefix + function.binding_label(is_modern)
    return f"void {symbol}({parameters}) {{\n  " + "\n  ".join(lines) + "\n}"


def definitions(functions: list[Function]) -> list[str]:
    return ['#include "fortran/descriptors.h"'] + [
        definition(function, prefix, is_modern)
        for function in functions
        if function.needs_own_address
        for is_modern in ((True,) if function.is_large else (True, False))
        for prefix in ("", "P")
    ]
