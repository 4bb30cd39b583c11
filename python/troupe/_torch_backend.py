"""A process group of torch.distributed, on a private world.

PyTorch itself refuses, by name, the calls that are not here. Every collective uses the non-blocking
form, since ranks need not agree on `async_op`.
"""

import datetime
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor
from torch._C import _distributed_c10d as c10d

from troupe import _leaving, _torch_rendezvous
from troupe._arrays import check_has_data
from troupe._core import Request
from troupe._torch_refusals import collective
from troupe._torch_work import Work
from troupe._worlds import Membership

_Op = Literal["sum", "prod", "min", "max", "and", "or", "xor"]
_OPS: dict[str, _Op] = {
    "SUM": "sum",
    "AVG": "sum",
    "PRODUCT": "prod",
    "MIN": "min",
    "MAX": "max",
    "BAND": "and",
    "BOR": "or",
    "BXOR": "xor",
}


def _only(call: str, tensors: Sequence[Any]) -> Any:
    if len(tensors) != 1:
        raise ValueError(f"{call}: there are {len(tensors)} tensors, but troupe takes one a rank")
    return tensors[0]


def _op_for(call: str, options: Any, tensor: Tensor) -> _Op:
    name = options.reduceOp.op.name
    if name not in _OPS:
        raise NotImplementedError(f"{call}: op is {name}, but troupe has only {', '.join(_OPS)}")
    if name == "AVG" and not (tensor.is_floating_point() or tensor.is_complex()):
        raise TypeError(f"{call}: AVG does not apply to {tensor.dtype}; convert the tensor first")
    return _OPS[name]


def _copy_each(destinations: Sequence[Tensor], sources: Tensor) -> None:
    for destination, source in zip(destinations, sources, strict=True):
        destination.copy_(source.view(destination.shape))


class Backend(c10d.Backend):
    def __init__(self, group: Any, _options: object = None) -> None:
        super().__init__(group.group_rank, group.group_size)
        self._timeout: float = group.timeout.total_seconds()
        name = f"torch.distributed group {group.group_id}"
        self._membership = Membership(name, is_private=True)
        self._members = _torch_rendezvous.join(
            self._membership, name, group.store, group.group_rank, group.group_size
        )

    def getBackendName(self) -> str:
        return "troupe"

    def set_timeout(self, timeout: datetime.timedelta) -> None:
        self._timeout = timeout.total_seconds()

    def shutdown(self) -> None:
        _leaving.leave_now(self._membership, _leaving.TIME_TO_LEAVE)

    def abort(self) -> None:
        _leaving.leave_now(self._membership, 0)

    @collective
    def barrier(self, options: Any) -> Work:
        return Work([self._members.ibarrier(timeout=self._seconds(options))])

    @collective
    def broadcast(self, tensors: list[Tensor], options: Any) -> Work:
        tensor, timeout = _only("broadcast", tensors), self._seconds(options)
        request = self._members.ibcast(tensor, options.rootRank, out=tensor, timeout=timeout)
        return Work([request], tensors)

    @collective
    def allreduce(self, tensors: list[Tensor], options: Any) -> Work:
        timeout = self._seconds(options)
        ops = [_op_for("all_reduce", options, tensor) for tensor in tensors]
        requests = [
            self._members.iallreduce(tensor, op, out=tensor, timeout=timeout)
            for tensor, op in zip(tensors, ops, strict=True)
        ]
        return self._work(requests, tensors, options, self._averaging(tensors, options))

    allreduce_coalesced = allreduce

    @collective
    def reduce(self, tensors: list[Tensor], options: Any) -> Work:
        tensor, root = _only("reduce", tensors), options.rootRank
        outputs = tensors if root == self._members.rank else []
        request = self._members.ireduce(
            tensor,
            _op_for("reduce", options, tensor),
            root,
            out=tensor if outputs else None,
            timeout=self._seconds(options),
        )
        return self._work([request], tensors, options, self._averaging(outputs, options))

    @collective
    def allgather(self, outputs: list[list[Tensor]], inputs: list[Tensor], options: Any) -> Work:
        tensor = _only("all_gather", inputs)
        parts = self._parts("all_gather", outputs, tensor)
        request = self._members.iallgather(tensor, timeout=self._seconds(options))
        return self._work([request], parts, options, lambda: _copy_each(parts, request.wait()))

    def all_gather_single(self, output: Tensor, tensor: Tensor, options: Any) -> Work:
        return self.all_gather_single_coalesced([output], [tensor], options)

    @collective
    def all_gather_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], options: Any
    ) -> Work:
        requests = [
            self._members.iallgather(tensor, out=output, timeout=self._seconds(options))
            for output, tensor in zip(outputs, inputs, strict=True)
        ]
        return Work(requests, outputs)

    @collective
    def gather(self, outputs: list[list[Tensor]], inputs: list[Tensor], options: Any) -> Work:
        tensor, root = _only("gather", inputs), options.rootRank
        parts = self._parts("gather", outputs, tensor) if root == self._members.rank else []
        request: Request[Any] = self._members.igather(tensor, root, timeout=self._seconds(options))
        if not parts:
            return Work([request])
        return self._work([request], parts, options, lambda: _copy_each(parts, request.wait()))

    @collective
    def gather_single(self, output: Tensor, tensor: Tensor, options: Any) -> Work:
        out = output if options.rootRank == self._members.rank else None
        timeout = self._seconds(options)
        request = self._members.igather(tensor, options.rootRank, out=out, timeout=timeout)
        return Work([request], [output])

    @collective
    def scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], options: Any) -> Work:
        output, root = _only("scatter", outputs), options.rootRank
        whole = self._joined("scatter", inputs, output) if root == self._members.rank else None
        request = self._members.iscatter(whole, root, out=output, timeout=self._seconds(options))
        return Work([request], outputs)

    @collective
    def reduce_scatter(
        self, outputs: list[Tensor], inputs: list[list[Tensor]], options: Any
    ) -> Work:
        whole = self._joined("reduce_scatter", inputs, _only("reduce_scatter", outputs))
        return self.reduce_scatter_single_coalesced(outputs, [whole], options)

    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, options: Any) -> Work:
        return self.reduce_scatter_single_coalesced([output], [tensor], options)

    @collective
    def reduce_scatter_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], options: Any
    ) -> Work:
        requests = [
            self._members.ireduce_scatter(
                tensor,
                _op_for("reduce_scatter", options, tensor),
                out=output,
                timeout=self._seconds(options),
            )
            for output, tensor in zip(outputs, inputs, strict=True)
        ]
        return self._work(requests, outputs, options, self._averaging(outputs, options))

    @collective
    def all_to_all_single(
        self,
        output: Tensor,
        tensor: Tensor,
        output_sizes: list[int],
        input_sizes: list[int],
        options: Any,
    ) -> Work:
        # Equal parts go as a list too, since other ranks may have named sizes for the same call.
        parts = self._split(output, output_sizes), self._split(tensor, input_sizes)
        return self._exchange(*parts, options, [output])

    @collective
    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], options: Any) -> Work:
        return self._exchange(outputs, inputs, options, outputs)

    def send(self, tensors: list[Tensor], destination: int, tag: int) -> Work:
        check_has_data(_only("send", tensors))
        flat = tensors[0].detach().reshape(-1)
        request = self._members.isend(
            flat, destination, _checked_tag("send", tag), timeout=self._timeout
        )
        return Work([request], tensors)

    def recv(self, tensors: list[Tensor], source: int | None, tag: int) -> Work:
        tensor = _only("recv", tensors)
        check_has_data(tensor)
        flat, last_step = _flat_destination(tensor)
        request = self._members.irecv(
            source, _checked_tag("recv", tag), out=flat, timeout=self._timeout
        )
        return Work([request], tensors, last_step)

    def recv_anysource(self, tensors: list[Tensor], tag: int) -> Work:
        return self.recv(tensors, None, tag)

    def _seconds(self, options: Any) -> float:
        seconds: float = options.timeout.total_seconds()
        return seconds if seconds > 0 else self._timeout

    def _work(
        self,
        requests: Sequence[Request[Any]],
        tensors: Sequence[Tensor],
        options: Any,
        last_step: Callable[[], object] | None,
    ) -> Work:
        work = Work(requests, tensors, last_step)
        if last_step is not None and options.asyncOp:
            work.get_future()  # So that the step is taken even if nobody waits.
        return work

    def _averaging(self, tensors: list[Tensor], options: Any) -> Callable[[], object] | None:
        if options.reduceOp.op.name != "AVG":
            return None
        return lambda: [tensor.div_(self._members.size) for tensor in tensors]

    def _parts(self, call: str, lists: list[list[Tensor]], own: Tensor) -> list[Tensor]:
        parts: list[Tensor] = _only(call, lists)
        check_has_data(*parts)
        forms = [(part.dtype, part.numel()) for part in parts]
        if forms != [(own.dtype, own.numel())] * self._members.size:
            raise ValueError(
                f"{call}: the list's dtypes and sizes are {forms}, but it must have "
                f"{self._members.size} tensors, each with {own.numel()} items of {own.dtype}"
            )
        return parts

    def _joined(self, call: str, lists: list[list[Tensor]], own: Tensor) -> Tensor:
        return torch.stack([part.detach().reshape(-1) for part in self._parts(call, lists, own)])

    def _split(self, tensor: Tensor, sizes: list[int]) -> Sequence[Tensor]:
        check_has_data(tensor)
        count = self._members.size
        sizes = sizes or [len(tensor) // count] * count
        if len(sizes) != count or sum(sizes) != len(tensor):
            raise ValueError(
                f"all_to_all_single: the split sizes are {sizes}, but there must be {count} that "
                f"add up to the tensor's length, {len(tensor)}"
            )
        return tensor.detach().split_with_sizes(sizes)

    def _exchange(
        self,
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
        options: Any,
        results: list[Tensor],
    ) -> Work:
        if not len(outputs) == len(inputs) == self._members.size:
            raise ValueError(
                f"all_to_all: there are {len(inputs)} inputs and {len(outputs)} outputs, but there "
                f"must be {self._members.size} of each"
            )
        check_has_data(*inputs, *outputs)
        written = {output.untyped_storage().data_ptr() for output in outputs}
        # NCCL cannot exchange in place, so an input that is also an output is copied first.
        sent = [
            (part.clone() if part.untyped_storage().data_ptr() in written else part).reshape(-1)
            for part in map(Tensor.detach, inputs)
        ]
        flats, last_steps = zip(*map(_flat_destination, outputs), strict=True)
        request = self._members.ialltoall(sent, out=flats, timeout=self._seconds(options))
        steps = [step for step in last_steps if step]
        last_step = (lambda: [step() for step in steps]) if steps else None
        return self._work([request], results, options, last_step)


def _flat_destination(tensor: Tensor) -> tuple[Tensor, Callable[[], object] | None]:
    """Where to receive `tensor`, and the copy that must follow if it is not contiguous.

    Data travels flat, as PyTorch lets the two sides differ in shape.
    """
    if tensor.is_contiguous():
        return tensor.detach().view(-1), None
    flat = tensor.new_empty(tensor.numel())
    return flat, lambda: tensor.copy_(flat.view(tensor.shape))


def _checked_tag(call: str, tag: int) -> int:
    if not 0 <= tag < 2**31:
        raise ValueError(f"{call}: tag is {tag}, but must be from 0 to {2**31 - 1}")
    return tag
