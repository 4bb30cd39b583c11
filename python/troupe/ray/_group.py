"""The backend of ray.util.collective.

Every tensor comes in a list, which the `_multigpu` calls fill with one for each of an actor's GPUs.
An actor is one member all the same: its tensors are combined before a call, and copied after it.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy
from ray.util.collective import is_backend_available, register_collective_backend
from ray.util.collective.collective_group.base_collective_group import BaseGroup
from ray.util.collective.types import AllReduceOptions, ReduceOp

from troupe._errors import MismatchError, PeerLostError
from troupe._worlds import is_ray_worker
from troupe.ray import _group_order
from troupe.ray._group_members import GroupMembers
from troupe.ray._support import NAME
from troupe.ray._tensors import assign, check_alike, combine, describe, first_items, stack, writable

Arguments = ParamSpec("Arguments")

_OPERATIONS = {
    ReduceOp.SUM: "sum",
    ReduceOp.PRODUCT: "prod",
    ReduceOp.MIN: "min",
    ReduceOp.MAX: "max",
}
_RECEIPT = numpy.empty(0)
_RECEIPT_TAG = 1


def register(timeout: float) -> None:
    Group.timeout = timeout
    if is_ray_worker():
        _group_order.install()
    if not is_backend_available(NAME):
        register_collective_backend(NAME, Group)


def _operation(call: str, options: Any) -> Any:
    if (name := _OPERATIONS.get(options.reduceOp)) is None:
        raise TypeError(
            f"{call}: op is {options.reduceOp!r}, but must be a ray.util.collective.types.ReduceOp"
        )
    return name


def _outputs(call: str, tensors: list[Any]) -> list[Any]:
    if len(tensors) > 1:
        check_alike(call, tensors[0], tensors, len(tensors))
    return [writable(call, x) for x in tensors]


def _collective(method: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Wraps a collective so that, if it raises before communicating, the others are told."""

    @functools.wraps(method)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        group: Any = args[0]
        count = group.everyone.use_count
        try:
            method(*args, **kwargs)
        except BaseException as error:
            if group.everyone.use_count == count:
                group.everyone.refuse(error)
            raise

    return call


class Group(BaseGroup):
    timeout: float

    def __init__(self, world_size: int, rank: int, group_name: str) -> None:
        super().__init__(world_size, rank, group_name)
        self._members = GroupMembers(group_name, rank, world_size, self.timeout)
        self.everyone = _group_order.Everyone(self._members)

    @classmethod
    def backend(cls) -> str:
        return NAME

    @classmethod
    def check_backend_availability(cls) -> bool:
        return True

    def destroy_group(self) -> None:
        self.everyone.close()
        self._members.close()

    def barrier(self, options: Any = None) -> None:
        self.everyone.communicator().barrier()

    @_collective
    def allreduce(self, tensors: list[Any], options: Any = AllReduceOptions) -> None:
        # First of all, as Ray shares these options between threads.
        operation = _operation("allreduce", options)
        outputs = _outputs("allreduce", tensors)
        total = combine(outputs, operation)
        self.everyone.communicator().allreduce(total, operation, out=outputs[0])
        for output in outputs[1:]:
            assign(output, outputs[0])

    @_collective
    def reduce(self, tensors: list[Any], options: Any) -> None:  # type: ignore[override]
        operation = _operation("reduce", options)
        check_alike("reduce", tensors[0], tensors, len(tensors))
        is_root = self.rank == options.root_rank
        output = writable("reduce", tensors[options.root_tensor]) if is_root else None
        # So that the total is on the same GPU as the output.
        total = combine(tensors[options.root_tensor :] + tensors[: options.root_tensor], operation)
        self.everyone.communicator().reduce(total, operation, options.root_rank, out=output)

    @_collective
    def broadcast(self, tensors: list[Any], options: Any) -> None:  # type: ignore[override]
        check_alike("broadcast", tensors[0], tensors, len(tensors))
        others = list(tensors)
        first = others.pop(options.root_tensor)
        others = _outputs("broadcast", others)
        if self.rank != options.root_rank:
            first = writable("broadcast", first)
        elif isinstance(first, numpy.ndarray) and not first.flags.writeable:
            first = first.copy()
        self.everyone.communicator().bcast(first, options.root_rank, out=first)
        for output in others:
            assign(output, first)

    @_collective
    def allgather(self, lists: list[list[Any]], tensors: list[Any], options: Any = None) -> None:
        count, model = len(tensors), tensors[0]
        self._check_lists("allgather", tensors, lists)
        lists = [[writable("allgather", x) for x in outputs] for outputs in lists]
        own = model if count == 1 else stack(tensors, model)
        whole = self.everyone.communicator().allgather(own)
        whole = whole.reshape((self.world_size * count, *model.shape))
        for outputs in lists:
            for index, output in enumerate(outputs):
                assign(output, whole[index, ...])

    @_collective
    def reducescatter(self, tensors: list[Any], lists: list[list[Any]], options: Any) -> None:  # type: ignore[override]
        operation = _operation("reducescatter", options)
        self._check_lists("reducescatter", tensors, lists)
        outputs = _outputs("reducescatter", tensors)
        whole = combine([stack(inputs, outputs[0]) for inputs in lists], operation)
        if len(outputs) == 1:
            self.everyone.communicator().reduce_scatter(whole, operation, out=outputs[0])
            return
        parts = self.everyone.communicator().reduce_scatter(whole, operation)
        for index, output in enumerate(outputs):
            assign(output, parts[index, ...])

    def _check_lists(self, call: str, tensors: list[Any], lists: list[list[Any]]) -> None:
        check_alike(call, tensors[0], tensors, len(lists))
        for each in lists:
            check_alike(call, tensors[0], each, self.world_size * len(tensors))

    def send(self, tensors: list[Any], options: Any) -> None:
        x = first_items("send", tensors[0], options.n_elements)
        pair = self._members.communicator(options.dst_rank)
        try:
            pair.send(x, 1 - pair.rank)
            # As with gloo, an actor may end or destroy the group as soon as its send has returned.
            pair.recv(1 - pair.rank, _RECEIPT_TAG, out=_RECEIPT)
        except PeerLostError as error:  # Its rank is within the pair, not the group.
            raise self._members.loss_of(options.dst_rank) from error

    def recv(self, tensors: list[Any], options: Any) -> None:
        output = first_items("recv", writable("recv", tensors[0]), options.n_elements)
        pair = self._members.communicator(options.src_rank)
        unfit = None
        try:
            pair.recv(1 - pair.rank, out=output)
        except MismatchError as error:
            unfit = error.received
        except PeerLostError as error:
            raise self._members.loss_of(options.src_rank) from error
        pair.send(_RECEIPT, 1 - pair.rank, _RECEIPT_TAG)
        if unfit is not None:
            raise MismatchError(
                f"recv in group {self.group_name}: rank {options.src_rank} has sent a "
                f"{describe(unfit)}, but the tensor is a {describe(output)}; make them alike"
            )
