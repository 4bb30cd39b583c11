"""The less common keys and containers of a tree. The rest are handled in native/tree.cpp."""

import ast
import collections
import copy
import functools
import operator
import sys
from typing import Any


def _plain(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_plain, key))
    if isinstance(key, str):
        return str.__str__(key)
    return key if key is None or isinstance(key, bool) else operator.index(key)


def write_key(key: Any) -> str | None:
    """As a literal, or None if it is not of a type that can travel."""
    try:
        return repr(_plain(key))
    except TypeError:
        return None


def read_key(literal: str) -> Any:
    return ast.literal_eval(literal)


def dict_like(model: dict[Any, Any] | None, items: dict[Any, Any]) -> dict[Any, Any]:
    """Of the model's class and with its attributes, such as a state dict's `_metadata`."""
    if model is None:
        return collections.OrderedDict(items)
    made = copy.copy(model)
    made.clear()
    for key, value in items.items():
        made[key] = value
    return made


def named_tuple_like(model: tuple[Any, ...] | None, name: str, items: dict[str, Any]) -> Any:
    """With no model, it is of the class `name` if that has been imported, or else of a stand-in."""
    found: Any = type(model)
    if model is None:
        module, _, path = name.partition(":")
        found = sys.modules.get(module)
        for word in path.split("."):
            found = getattr(found, "__dict__", {}).get(word)
        is_tuple = isinstance(found, type) and issubclass(found, tuple)
        if not is_tuple or getattr(found, "_fields", None) != tuple(items):
            found = _stand_in(path.rpartition(".")[2], tuple(items))
    return tuple.__new__(found, items.values())


@functools.lru_cache(maxsize=256)
def _stand_in(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name if name.isidentifier() else "Tuple", fields, rename=True)
