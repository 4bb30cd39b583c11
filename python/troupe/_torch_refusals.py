"""Telling the other ranks when torch.distributed refuses a collective's arguments on this one."""

import importlib
import inspect
import sys
import traceback
from typing import Any

import torch

from troupe._errors import has_been_through_troupe

_COLLECTIVES = ("all_", "barrier", "broadcast", "gather", "reduce", "scatter")  # How names begin.


def watch_own_checks(backend_class: type[Any]) -> None:
    """PyTorch checks and pickles before it calls a backend. Only its logger hears of a failure."""
    logger: Any = importlib.import_module("torch.distributed.c10d_logger")
    torchs_own = logger._get_msg_dict

    def describe(name: str, *args: Any, **kwargs: Any) -> Any:
        error = sys.exc_info()[1]
        if error is not None and name.startswith(_COLLECTIVES) and _is_new_refusal(error):
            names = inspect.signature(getattr(torch.distributed, name)).parameters
            group = (dict(zip(names, args, strict=False)) | kwargs).get("group")
            for backend in _backends_of(group or torch.distributed.group.WORLD):
                if isinstance(backend, backend_class):
                    backend._group.members._refuse(error)
        return torchs_own(name, *args, **kwargs)

    logger._get_msg_dict = describe


def _is_new_refusal(error: BaseException) -> bool:
    """A collective on objects makes others, which are logged too, and afterwards it unpickles."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_late = any(
        frame.f_code is frames[0].f_code or frame.f_code.co_name == "_tensor_to_object"
        for frame in frames[1:]
    )
    return not is_late and not has_been_through_troupe(error)


def _backends_of(group: Any) -> set[Any]:
    if not isinstance(group, torch.distributed.ProcessGroup):
        return set()
    return {group._get_backend(device) for device in group._device_types}
