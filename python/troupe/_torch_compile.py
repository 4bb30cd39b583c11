"""Keeping torch.compile from tracing into the backend, as it cannot into one that is in C++."""

import inspect
from collections.abc import Iterator

import torch

from troupe._imports import when_imported
from troupe._torch_calls import Calls


def hide_from_dynamo() -> None:
    when_imported("torch._dynamo", _disable_all)  # Importing that takes seconds.


def _disable_all() -> None:
    for kind in (*_family(Calls), *_family(torch.distributed.Work)):
        if kind.__module__.startswith("troupe."):
            for name, method in list(vars(kind).items()):
                if inspect.isfunction(method) and _is_called_by_torch(kind, name):
                    setattr(kind, name, torch.compiler.disable(method))  # type: ignore[no-untyped-call]


def _family(kind: type[object]) -> Iterator[type]:
    yield kind
    for child in kind.__subclasses__():
        yield from _family(child)


def _is_called_by_torch(kind: type, name: str) -> bool:
    if issubclass(kind, Calls):
        return name != "__init__"
    return hasattr(torch.distributed.Work, name) and name != "__init__"
