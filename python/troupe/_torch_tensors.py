"""Tensors travel flat, since PyTorch lets ranks differ in shape if they agree in size."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from troupe._arrays import check_has_data

Item = TypeVar("Item")
# What brings a call's result into the caller's tensors, once its transfers have ended.
Step = Callable[[], object]


def only(items: Sequence[Item]) -> Item:
    if len(items) != 1:
        raise ValueError(f"there are {len(items)} tensors, but this call takes one a rank")
    return items[0]


def flatten(tensor: Tensor) -> Tensor:
    """A view if `tensor` is contiguous, and otherwise a copy."""
    check_has_data(tensor)
    if tensor.requires_grad:
        tensor = tensor.detach()
    return tensor.ravel()


def write_back(flat: Tensor, tensor: Tensor) -> list[Step]:
    """For an output that `flatten` may have copied."""
    return [] if tensor.is_contiguous() else [lambda: _fill(tensor, flat)]


def _fill(tensor: Tensor, flat: Tensor) -> None:
    """An expanded axis has room for one item, and takes the first."""
    values = flat.view(tensor.shape)
    if 0 in (strides := tensor.stride()):
        firsts = tuple(slice(1 if stride == 0 else None) for stride in strides)
        tensor, values = tensor[firsts], values[firsts]
    tensor.data.copy_(values)  # As with any other output, autograd does not see the write.


def join(tensors: Sequence[Tensor]) -> Tensor:
    flats = [flatten(tensor) for tensor in tensors]
    return flats[0] if len(flats) == 1 else torch.cat(flats)


def spread(whole: Tensor, tensors: Sequence[Tensor]) -> None:
    """The reverse of `join`."""
    pieces = whole.split_with_sizes([tensor.numel() for tensor in tensors])
    for tensor, piece in zip(tensors, pieces, strict=True):
        _fill(tensor, piece)


def as_bytes(flat: Tensor) -> Tensor:
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8)  # One element may have any stride.


def describe(tensor: Tensor) -> str:
    return f"{tensor.numel()} elements of {tensor.dtype}"


def check_parts(parts: Sequence[Tensor], models: Sequence[Tensor]) -> None:
    """Each part must have its model's dtype and size."""
    check_has_data(*parts)
    if len(parts) != len(models):
        raise ValueError(f"the list has {len(parts)} tensors, but must have {len(models)}")
    for index, (part, model) in enumerate(zip(parts, models, strict=True)):
        if (part.dtype, part.numel()) != (model.dtype, model.numel()):
            raise ValueError(
                f"tensor {index} of the list has {describe(part)}, but must have {describe(model)}"
            )


def check_whole(noun: str, whole: Tensor, part: Tensor, count: int) -> None:
    if (whole.dtype, whole.numel()) != (part.dtype, count * part.numel()):
        raise ValueError(
            f"the {noun} has {describe(whole)}, but must have {describe(part)} for each of the "
            f"{count} ranks"
        )


def split(flat: Tensor, tensor: Tensor, rows: Sequence[int], count: int) -> Sequence[Tensor]:
    """Into `count` parts, with those numbers of the tensor's rows, or else equal."""
    if not rows:
        if flat.numel() % count != 0:
            raise ValueError(
                f"a tensor has {describe(tensor)}, which {count} ranks cannot share equally; pass "
                "split sizes"
            )
        return flat.split_with_sizes([flat.numel() // count] * count)
    length = tensor.size(0) if tensor.dim() > 0 else 1
    if len(rows) != count or sum(rows) != length or min(rows) < 0:
        raise ValueError(
            f"the split sizes are {list(rows)}, but there must be {count}, none negative, that add "
            f"up to the tensor's length, {length}"
        )
    width = flat.numel() // max(length, 1)
    return flat.split_with_sizes([width * each for each in rows])
