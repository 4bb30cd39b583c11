"""PyTorch's reductions, as the communicator's with a step before or after."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from troupe._core import Communicator, Request
from troupe._errors import MismatchError
from troupe._torch_tensors import Step

_Op = Literal["sum", "prod", "min", "max", "and", "or", "xor"]
_OPS: dict[str, tuple[_Op, Callable[[Tensor, Tensor], Tensor]]] = {
    "SUM": ("sum", torch.add),
    "AVG": ("sum", torch.add),
    "PREMUL_SUM": ("sum", torch.add),
    "PRODUCT": ("prod", torch.mul),
    "MIN": ("min", torch.minimum),
    "MAX": ("max", torch.maximum),
    "BAND": ("and", torch.bitwise_and),
    "BOR": ("or", torch.bitwise_or),
    "BXOR": ("xor", torch.bitwise_xor),
}
_NAMES = {getattr(torch.distributed.ReduceOp, name): name for name in _OPS}


class Reduction:
    """A call's `ReduceOp`, checked against its tensors."""

    def __init__(self, reduce_op: Any, tensors: Sequence[Tensor]) -> None:
        if (name := _NAMES.get(reduce_op.op)) is None:
            raise ValueError(f"op is {reduce_op.op}, but must be one of {', '.join(_OPS)}")
        self.name = name
        self.op, self._combine = _OPS[name]
        # Older versions show the factor only to pickle.
        self._factor = reduce_op.__getstate__()[1] if name == "PREMUL_SUM" else None
        for tensor in tensors if name in ("AVG", "PREMUL_SUM") else ():
            if not (tensor.is_floating_point() or tensor.is_complex()):
                raise TypeError(
                    f"{name} does not apply to {tensor.dtype}; convert the tensor first"
                )

    def operand(self, *flats: Tensor) -> Tensor:
        """This rank's contribution. The tensors themselves do not change."""
        own = functools.reduce(self._combine, flats)
        if self._factor is None:
            return own
        return own * (self._factor.to(own) if isinstance(self._factor, Tensor) else self._factor)

    def steps(self, result: Tensor, rank_count: int) -> list[Step]:
        return [lambda: result.div_(rank_count)] if self.name == "AVG" else []


def sum_sparse(
    members: Communicator, tensors: Sequence[Tensor], reduction: Reduction
) -> tuple[list[Request[Any]], Step]:
    """Every rank gathers all indices and values, and adds up those that coincide."""
    if reduction.name != "SUM":
        raise ValueError(f"op is {reduction.name}, but for a sparse tensor must be SUM")
    own = functools.reduce(torch.add, map(Tensor.detach, tensors)).coalesce()
    requests = shapes, indices, values = [
        members.iallgather(torch.tensor(own.shape, dtype=torch.int64, device="cpu")),
        members.iallgather(own.indices().T, concat=True),
        members.iallgather(own.values(), concat=True),
    ]

    def add_up() -> None:
        for rank, shape in enumerate(map(tuple, shapes.wait().tolist())):
            if shape != own.shape:
                raise MismatchError(
                    f"the sparse tensor has shape {tuple(own.shape)} on rank {members.rank}, but "
                    f"{shape} on rank {rank}; every rank must pass the same"
                )
        # Copying gives a sparse tensor new indices and values, which take on the current mode.
        with torch.inference_mode(tensors[0].is_inference()), torch.no_grad():
            total = torch.sparse_coo_tensor(
                indices.wait().T, values.wait(), own.shape, check_invariants=False
            ).coalesce()
            for tensor in tensors:
                tensor.copy_(total)

    return requests, add_up
