"""Describes what programs can depend on, a line for each thing.

`python tests/system/interface.py BUILD_FOLDER` rewrites the lists in tests/interface.
"""

import ast
import collections
import re
import sys
import tempfile
from pathlib import Path

from shell import ROOT, run

LISTS = ROOT / "tests/interface"
PRIVATE = re.compile(r"_[a-z]|__(repr|getstate|reduce)__")
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
LIBRARIES = {
    "libmpi_abi.so.1": "lib",
    "libtroupe-fortran.so.1": "lib",
    "libmpi.so.12": "lib/troupe/mpich",
    "libmpifort.so.12": "lib/troupe/mpich",
}


def symbols(prefix):
    """Each name, with its number of spellings in each library: PMPI_, Fortran's, and so on."""
    counts = collections.defaultdict(lambda: [0] * len(LIBRARIES))
    for column, (library, folder) in enumerate(LIBRARIES.items()):
        for symbol in run("nm", "-Dj", "--defined-only", prefix / folder / library).stdout.split():
            name = re.sub(r"^p(?=mpi)|(_f08\w*)?_*$", "", symbol.lower())
            # test_mpich_front.py covers the first, and the second serve only our own bindings.
            if not name.startswith(("__mpi", "troupe_fortran_")):
                counts[re.sub(r"^mpir_", "mpi_", name)][column] += 1
    lines = [" ".join([name, *map(str, row)]) for name, row in sorted(counts.items())]
    return [" ".join(["name", *LIBRARIES]), *lines]


def extensions(prefix):
    """test_abi.py holds the standard's declarations to MPICH's. These are Troupe's own."""
    source = "#include <mpi-ext.h>\n#include <troupe.h>\n"
    with tempfile.NamedTemporaryFile("r") as listing:
        options = ["-fsyntax-only", "-aux-info", listing.name, "-xc", "-"]
        run("gcc", f"-I{prefix}/include", *options, input=source)
        return sorted(re.findall(r"extern (.*\b(?:MPIX|troupe)_\w+ .*);", listing.read()))


def commands(prefix):
    lines = []
    for name in ("mpirun", "troupe-info"):
        text = run(prefix / "bin" / name, "--help").stdout
        lines += [f"{name} {each}" for each in re.findall(r"^  (-.*?)(?:  .*)?$", text, re.M)]
    settings = re.findall(r"TROUPE_\w+ \(default .*", run(prefix / "bin/troupe-info").stdout)
    return [*sorted(path.name for path in (prefix / "bin").iterdir()), *lines, *settings]


def signatures(node, path):
    name = f"{path}.{node.name}"
    if isinstance(node, ast.ClassDef):
        yield f"{name}({', '.join(map(ast.unparse, node.bases))})"
        for member in node.body:
            if isinstance(member, FUNCTIONS) and not PRIVATE.match(member.name):
                yield from signatures(member, name)
    else:
        is_property = "property" in "".join(map(ast.unparse, node.decorator_list))
        for argument in ast.walk(node.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        yield name if is_property else f"{name}({ast.unparse(node.args)})"


def tree_of(module):
    """From the source, since importing would need every framework."""
    stem = ROOT / "python" / module.replace(".", "/")
    paths = (stem / "__init__.py", stem.with_suffix(".py"), stem.with_suffix(".pyi"))
    return ast.parse(next(path for path in paths if path.exists()).read_text())


def definitions_of(name, module):
    """None for a variable, and several for a function with overloads."""
    tree = tree_of(module)
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and name in [each.name for each in node.names]:
            return definitions_of(name, node.module)
    return [node for node in tree.body if getattr(node, "name", None) == name]


def public_names():
    for module in ("troupe", "troupe.dask", "troupe.jax", "troupe.ray", "troupe.torch"):
        (names,) = [n.value for n in tree_of(module).body if ast.unparse(n).startswith("__all__")]
        yield from ((name, module) for name in ast.literal_eval(names))


def python(prefix):
    lines = []
    for name, module in public_names():
        found = [line for node in definitions_of(name, module) for line in signatures(node, module)]
        lines += found or [f"{module}.{name}"]
    return lines


PARTS = [symbols, extensions, commands, python]

if __name__ == "__main__":
    for part in PARTS:
        lines = part(Path(sys.argv[1]).resolve())
        (LISTS / f"{part.__name__}.txt").write_text("".join(f"{line}\n" for line in lines))
