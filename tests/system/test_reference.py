"""The references leave out no public name, argument or result."""

import ast
import re

import pytest

from interface import FUNCTIONS, definitions_of, public_names
from shell import ROOT

NAMES = [(name, module) for name, module in public_names() if definitions_of(name, module)]


def arguments_of(function):
    groups = (function.args.posonlyargs, function.args.args, function.args.kwonlyargs)
    return [argument.arg for group in groups for argument in group if argument.arg != "self"]


def omissions_of(function, text):
    """An argument has an entry under "Args:", or is named in backquotes."""
    missing = [name for name in arguments_of(function) if not re.search(rf"\b{name}[:`]", text)]
    is_property = "property" in map(ast.unparse, function.decorator_list)
    has_result = ast.unparse(function.returns) != "None" and not is_property
    if has_result and not re.search("Returns|Yields", text):
        missing.append("its result")
    return [f"{function.name}: {each}" for each in missing]


def omissions_of_class(node):
    """The class's docstring may describe arguments that its methods share."""
    methods = {each.name: each for each in node.body if isinstance(each, FUNCTIONS)}
    shared = "".join(re.findall(r"^    \w+:", ast.get_docstring(node), re.MULTILINE))
    for name, method in methods.items():
        if name.startswith("_"):
            continue
        text = ast.get_docstring(method)
        # A non-blocking or async form is described by the plain one.
        plain = methods.get(name.removeprefix("i").removesuffix("_async"), method)
        if plain is not method:
            assert arguments_of(method) == arguments_of(plain)
        if not text:
            yield f"{name}: a docstring"
        elif plain is method:
            yield from omissions_of(method, text + shared)


@pytest.mark.parametrize(("name", "module"), NAMES)
def test_a_python_name_is_described(name, module):
    *overloads, definition = definitions_of(name, module)
    text = ast.get_docstring(definition)
    assert text
    if isinstance(definition, ast.ClassDef):
        assert list(omissions_of_class(definition)) == []
    else:
        assert [gap for each in [*overloads, definition] for gap in omissions_of(each, text)] == []


def test_the_python_reference_has_every_name():
    sections = (ROOT / "docs/python-reference.md").read_text().split(".. module:: ")[1:]
    listed = {
        (name, section.split()[0])
        for section in sections
        for name in re.findall(r"^\.\. auto\w+:: (\w+)", section, re.MULTILINE)
    }
    assert listed == set(NAMES)


def test_every_function_of_troupe_h_is_described():
    header = (ROOT / "include/troupe.h").read_text()
    described = re.findall(r"/\*\*\n(.*?)\*/\n[\w *]+?(troupe_\w+)\((.*?)\);", header, re.DOTALL)
    assert [name for _, name, _ in described] == re.findall(r"^\w.* (troupe_\w+)\(", header, re.M)
    for comment, _, parameters in described:
        names = re.findall(r"(\w+)(?:\[\])?(?:,|$)", parameters)
        assert re.findall(r":param (\w+):", comment) == names
        assert ":returns:" in comment
