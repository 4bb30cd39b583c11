"""The calls of torch.distributed, on a communicator.

They have the names and arguments that PyTorch gives a backend's methods. Every collective uses the
non-blocking form, since ranks need not agree on `async_op`.
"""

import datetime
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from torch import Tensor

from troupe import _leaving
from troupe._torch_errors import REWORDED, reword
from troupe._torch_group import Group
from troupe._torch_reductions import Reduction, sum_sparse
from troupe._torch_tensors import (
    Step,
    check_parts,
    check_whole,
    flatten,
    join,
    only,
    split,
    spread,
    write_back,
)
from troupe._torch_work import Barrier, Collective, Receive, Work

Method = TypeVar("Method", bound=Callable[..., Work])


def _collective(call: str) -> Callable[[Method], Method]:
    """For a method whose last argument is `opts`. `call` is the function that users call."""

    def decorate(method: Any) -> Any:
        @functools.wraps(method)
        def start(self: "Calls", *args: Any, **kwargs: Any) -> Collective:
            group = self._group
            count = group.members._collective_count
            try:
                work: Collective = method(self, *args, **kwargs)
            except BaseException as error:
                if isinstance(error, REWORDED):
                    reword(error, call)
                if group.members._collective_count == count:
                    group.members._refuse(error)  # Or the other ranks would wait for this one.
                raise
            opts = kwargs["opts"] if kwargs else args[-1]
            seconds = opts.timeout.total_seconds()
            work.call, work.seconds = call, seconds if seconds > 0 else group.seconds
            work.begin(group.pending, getattr(opts, "asyncOp", True))
            return work

        return start

    return decorate


def _message(call: str) -> Callable[[Method], Method]:
    def decorate(method: Any) -> Any:
        @functools.wraps(method)
        def start(self: "Calls", *args: Any, **kwargs: Any) -> Work:
            try:
                work: Work = method(self, *args, **kwargs)
            except REWORDED as error:
                reword(error, call)
                raise
            work.call, work.seconds = call, self._group.seconds
            return work

        return start

    return decorate


class Calls:
    _group: Group

    def getBackendName(self) -> str:
        return "troupe"

    def set_timeout(self, timeout: datetime.timedelta) -> None:
        self._group.timeout = timeout

    def shutdown(self) -> None:
        self._group.leave(_leaving.TIME_TO_LEAVE)

    def abort(self) -> None:
        self._group.leave(0)

    def eager_connect_single_device(self, _device: object) -> None:
        """The ranks are connected already."""

    def perform_nocolor_split(self, _device: object) -> None:
        """A rank that is not in a new group has nothing to do."""

    def _set_sequence_number_for_group(self) -> None:
        """Every rank counts from 0."""

    def _get_sequence_number_for_group(self) -> int:
        return self._group.members._collective_count

    @_collective("barrier")
    def barrier(self, opts: Any) -> Work:
        return Barrier(self._group.members.ibarrier(), self._group.pending.all())

    @_collective("broadcast")
    def broadcast(self, tensors: list[Tensor], opts: Any) -> Work:
        if not 0 <= opts.rootTensor < len(tensors):
            raise ValueError(f"rootTensor is {opts.rootTensor}, but there are {len(tensors)}")
        tensor = tensors[opts.rootTensor]
        flat = flatten(tensor)
        steps = [] if opts.rootRank == self._group.rank else write_back(flat, tensor)
        steps += _copies(flat, [other for other in tensors if other is not tensor])
        request = self._group.members.ibcast(flat, opts.rootRank, out=flat)
        return Collective([request], tensors, steps)

    @_collective("all_reduce")
    def allreduce(self, tensors: list[Tensor], opts: Any) -> Work:
        """Several tensors are as if from as many ranks, and each gets the result."""
        if not tensors:
            raise ValueError("the list of tensors is empty")
        group, reduction = self._group, Reduction(opts.reduceOp, tensors)
        if tensors[0].is_sparse:
            requests, add_up = sum_sparse(group.members, tensors, reduction)
            return Collective(requests, tensors, [add_up])
        flats = [flatten(tensor) for tensor in tensors]
        flat = flats[0]
        steps = reduction.steps(flat, group.size) + write_back(flat, tensors[0])
        steps += _copies(flat, tensors[1:])
        request = group.members.iallreduce(reduction.operand(*flats), reduction.op, out=flat)
        return Collective([request], tensors, steps)

    allreduce_sparse = allreduce

    @_collective("all_reduce_coalesced")
    def allreduce_coalesced(self, tensors: list[Tensor], opts: Any) -> Work:
        group, reduction = self._group, Reduction(opts.reduceOp, tensors)
        flats = [flatten(tensor) for tensor in tensors]
        requests = [
            group.members.iallreduce(reduction.operand(flat), reduction.op, out=flat)
            for flat in flats
        ]
        steps = [step for flat in flats for step in reduction.steps(flat, group.size)]
        return Collective(requests, tensors, steps + _write_all_back(flats, tensors))

    @_collective("reduce")
    def reduce(self, tensors: list[Tensor], opts: Any) -> Work:
        group, reduction = self._group, Reduction(opts.reduceOp, tensors)
        flat, is_root = flatten(only(tensors)), opts.rootRank == group.rank
        request = group.members.ireduce(
            reduction.operand(flat), reduction.op, opts.rootRank, out=flat if is_root else None
        )
        steps = reduction.steps(flat, group.size) + write_back(flat, tensors[0]) if is_root else []
        return Collective([request], tensors, steps)

    @_collective("all_gather")
    def allgather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any) -> Work:
        """Several inputs are as if from as many ranks, and each has a list for the result."""
        return _gather_lists(self._group, outputs, inputs)

    @_collective("all_gather_coalesced")
    def allgather_coalesced(
        self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any
    ) -> Work:
        """`outputs` has a list for each rank."""
        return _gather_lists(self._group, [[part for each in outputs for part in each]], inputs)

    @_collective("all_gather_single")
    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Any) -> Work:
        return _gather_wholes(self._group, [output], [tensor])

    @_collective("all_gather_single")
    def all_gather_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], opts: Any
    ) -> Work:
        return _gather_wholes(self._group, outputs, inputs)

    @_collective("gather")
    def gather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any) -> Work:
        group, own = self._group, flatten(only(inputs))
        if opts.rootRank != group.rank:
            return Collective([group.members.igather(own, opts.rootRank)])
        check_parts(parts := only(outputs), [own] * group.size)
        whole = own.new_empty(group.size * own.numel())
        request = group.members.igather(own, opts.rootRank, out=whole)
        return Collective([request], parts, [lambda: spread(whole, parts)])

    @_collective("gather_single")
    def gather_single(self, output: Tensor, tensor: Tensor, opts: Any) -> Work:
        group, own = self._group, flatten(tensor)
        if opts.rootRank != group.rank:
            return Collective([group.members.igather(own, opts.rootRank)])
        check_whole("output", whole := flatten(output), own, group.size)
        request = group.members.igather(own, opts.rootRank, out=whole)
        return Collective([request], [output], write_back(whole, output))

    @_collective("scatter")
    def scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any) -> Work:
        group, flat, whole = self._group, flatten(only(outputs)), None
        if opts.rootRank == group.rank:
            check_parts(only(inputs), [flat] * group.size)
            whole = join(inputs[0])
        request = group.members.iscatter(whole, opts.rootRank, out=flat)
        return Collective([request], outputs, write_back(flat, outputs[0]))

    @_collective("reduce_scatter")
    def reduce_scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any) -> Work:
        """The parts may differ in size, if each is the same on all ranks."""
        group, output, parts = self._group, only(outputs), only(inputs)
        models = [output if rank == group.rank else part for rank, part in enumerate(parts)]
        if len(parts) != group.size or all(part.numel() == output.numel() for part in parts):
            check_parts(parts, [output] * group.size)
            return _reduce_wholes(group, outputs, [join(parts)], opts)
        check_parts(parts, models)
        reduction, flat = Reduction(opts.reduceOp, parts), flatten(output)
        operands = [reduction.operand(flatten(part)) for part in parts]
        requests = [
            group.members.ireduce(own, reduction.op, root, out=flat if root == group.rank else None)
            for root, own in enumerate(operands)
        ]
        steps = reduction.steps(flat, group.size) + write_back(flat, output)
        return Collective(requests, outputs, steps)

    @_collective("reduce_scatter_single")
    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, opts: Any) -> Work:
        return _reduce_wholes(self._group, [output], [tensor], opts)

    @_collective("reduce_scatter_single")
    def reduce_scatter_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], opts: Any
    ) -> Work:
        return _reduce_wholes(self._group, outputs, inputs, opts)

    @_collective("all_to_all_single")
    def all_to_all_single(
        self,
        output: Tensor,
        tensor: Tensor,
        output_rows: list[int],
        input_rows: list[int],
        opts: Any,
    ) -> Work:
        # Equal parts go as a list too, since other ranks may have named sizes for the same call.
        size, flat = self._group.size, flatten(output)
        (own,) = _apart_from([flat], [flatten(tensor)])
        request = self._group.members.ialltoall(
            split(own, tensor, input_rows, size), out=split(flat, output, output_rows, size)
        )
        return Collective([request], [output], write_back(flat, output))

    @_collective("all_to_all")
    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any) -> Work:
        if not len(outputs) == len(inputs) == self._group.size:
            raise ValueError(
                f"there are {len(inputs)} inputs and {len(outputs)} outputs, but there must be "
                f"{self._group.size} of each"
            )
        flats = [flatten(output) for output in outputs]
        sent = _apart_from(flats, [flatten(part) for part in inputs])
        request = self._group.members.ialltoall(sent, out=flats)
        return Collective([request], outputs, _write_all_back(flats, outputs))

    @_message("send")
    def send(self, tensors: list[Tensor], destination: int, tag: int) -> Work:
        flat = flatten(only(tensors))
        return Work([self._group.members.isend(flat, destination, _checked_tag(tag))], tensors)

    @_message("recv")
    def recv(self, tensors: list[Tensor], source: int | None, tag: int) -> Work:
        flat = flatten(only(tensors))
        request = self._group.members.irecv(source, _checked_tag(tag), out=flat)
        return Receive(request, flat, tensors[0])

    def recv_anysource(self, tensors: list[Tensor], tag: int) -> Work:
        return self.recv(tensors, None, tag)


def _copies(flat: Tensor, tensors: list[Tensor]) -> list[Step]:
    if not tensors:
        return []
    check_parts(tensors, [flat] * len(tensors))
    return [functools.partial(spread, flat, [tensor]) for tensor in tensors]


def _write_all_back(flats: Sequence[Tensor], tensors: Sequence[Tensor]) -> list[Step]:
    return [step for pair in zip(flats, tensors, strict=True) for step in write_back(*pair)]


def _apart_from(outputs: list[Tensor], inputs: list[Tensor]) -> list[Tensor]:
    """NCCL cannot exchange in place, so an input that is also an output is copied first."""
    written = {output.untyped_storage().data_ptr() for output in outputs}
    return [
        each.clone() if each.untyped_storage().data_ptr() in written else each for each in inputs
    ]


def _gather_lists(group: Group, outputs: list[list[Tensor]], inputs: list[Tensor]) -> Work:
    if not inputs or any(tensor.dtype != inputs[0].dtype for tensor in inputs):
        dtypes = [tensor.dtype for tensor in inputs]
        raise ValueError(f"the inputs' dtypes are {dtypes}, but there must be just one")
    own = join(inputs)
    for parts in outputs:
        check_parts(parts, inputs * group.size)
    whole = own.new_empty(group.size * own.numel())
    steps = [functools.partial(spread, whole, parts) for parts in outputs]
    results = [part for parts in outputs for part in parts]
    return Collective([group.members.iallgather(own, out=whole)], results, steps)


def _gather_wholes(group: Group, outputs: list[Tensor], inputs: list[Tensor]) -> Work:
    wholes = [flatten(output) for output in outputs]
    pairs = list(zip(wholes, map(flatten, inputs), strict=True))
    for whole, own in pairs:
        check_whole("output", whole, own, group.size)
    requests = [group.members.iallgather(own, out=whole) for whole, own in pairs]
    return Collective(requests, outputs, _write_all_back(wholes, outputs))


def _reduce_wholes(group: Group, outputs: list[Tensor], inputs: list[Tensor], opts: Any) -> Work:
    reduction, flats = Reduction(opts.reduceOp, inputs), [flatten(output) for output in outputs]
    pairs = list(zip(map(flatten, inputs), flats, strict=True))
    for whole, flat in pairs:
        check_whole("input", whole, flat, group.size)
    requests = [
        group.members.ireduce_scatter(reduction.operand(whole), reduction.op, out=flat)
        for whole, flat in pairs
    ]
    steps = [step for flat in flats for step in reduction.steps(flat, group.size)]
    return Collective(requests, outputs, steps + _write_all_back(flats, outputs))


def _checked_tag(tag: int) -> int:
    if not 0 <= tag < 2**31:
        raise ValueError(f"tag is {tag}, but must be from 0 to {2**31 - 1}")
    return tag
