"""Local work on what ray.util.collective accepts: NumPy, PyTorch and CuPy arrays, in any mix."""

import contextlib
import math
import sys
import types
import warnings
from collections.abc import Sequence
from typing import Any

import numpy

from troupe._arrays import Kind, check_has_data, kind_of
from troupe._errors import MismatchError

_FUNCTIONS = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}


def describe(x: Any) -> str:
    return f"{str(x.dtype).removeprefix('torch.')} array of shape {tuple(x.shape)}"


def check_alike(call: str, model: Any, tensors: Sequence[Any], count: int) -> None:
    if len(tensors) != count:
        raise MismatchError(f"{call}: the list has {len(tensors)} tensors, but must have {count}")
    check_has_data(model, *tensors)
    for index, x in enumerate(tensors):
        if (x.shape, x.dtype) != (model.shape, model.dtype) and describe(x) != describe(model):
            raise MismatchError(
                f"{call}: tensor {index} of the list is a {describe(x)}, but must be a "
                f"{describe(model)}"
            )


def writable(call: str, x: Any) -> Any:
    """A method gets its NumPy arguments read-only, and Ray's backends write to them anyway."""
    if not isinstance(x, numpy.ndarray) or x.flags.writeable:
        return x
    owner: Any = x
    while isinstance(owner, numpy.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    if type(owner).__module__ != "ray._raylet":
        raise TypeError(f"{call}: the array is read-only, but the result goes there; pass a copy")
    warnings.warn(
        f"{call}: the array is in Ray's object store, so whoever else reads that object sees the "
        "result too; pass a copy",
        stacklevel=2,
    )
    interface = x.__array_interface__ | {"data": (x.ctypes.data, False)}
    return numpy.asarray(types.SimpleNamespace(__array_interface__=interface, x=x)).view(x.dtype)


def first_items(call: str, x: Any, count: int) -> Any:
    """A flat view of the first `count` items, or all of `x` if `count` is 0."""
    if count == 0:
        return x
    if count > math.prod(x.shape):
        raise ValueError(f"{call}: n_elements is {count}, but the tensor is only a {describe(x)}")
    if not (x.is_contiguous() if kind_of(x) == Kind.torch else x.flags.c_contiguous):
        raise ValueError(f"{call}: with n_elements, the tensor must be contiguous; pass a copy")
    return x.reshape(-1)[:count]


def _on_device_of(x: Any) -> Any:
    return x.device if kind_of(x) == Kind.cupy else contextlib.nullcontext()


def _empty(model: Any, shape: Sequence[int]) -> Any:
    if kind_of(model) == Kind.torch:
        return model.new_empty(shape)
    with _on_device_of(model):
        return sys.modules[Kind(kind_of(model)).name].empty(shape, model.dtype)


def assign(target: Any, source: Any) -> None:
    if target is source:
        return
    to_kind, from_kind = kind_of(target), kind_of(source)
    if from_kind == Kind.torch:
        source = source.detach()
    if to_kind == Kind.torch:
        is_locked = from_kind == Kind.numpy and not source.flags.writeable  # PyTorch would warn.
        target.detach().copy_(
            sys.modules["torch"].as_tensor(source.copy() if is_locked else source)
        )
    elif to_kind == Kind.cupy:
        with target.device:
            target[...] = sys.modules["cupy"].asarray(source)
    elif from_kind == Kind.torch:
        target[...] = source.cpu().numpy()
    else:
        target[...] = source.get() if from_kind == Kind.cupy else source


def stack(tensors: Sequence[Any], model: Any) -> Any:
    """A new array, of the model's kind and on its device."""
    whole = _empty(model, (len(tensors), *model.shape))
    for index, x in enumerate(tensors):
        assign(whole[index, ...], x)
    return whole


def combine(tensors: Sequence[Any], operation: str) -> Any:
    """Reduces the tensors, on the first one's device. None of them changes."""
    if len(tensors) == 1:
        return tensors[0]
    model = tensors[0]
    function = getattr(sys.modules[Kind(kind_of(model)).name], _FUNCTIONS[operation])
    total, part = _empty(model, model.shape), _empty(model, model.shape)
    assign(total, model)
    for x in tensors[1:]:
        assign(part, x)
        with _on_device_of(model):
            function(total, part, out=total)
    return total
