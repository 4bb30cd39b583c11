"""The communicator of Ray's compiled graphs."""

import contextlib
import functools
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy
import ray
from ray.actor import ActorHandle
from ray.dag.compiled_dag_node import ExecutableTask
from ray.exceptions import RayChannelError
from ray.experimental.channel.cpu_communicator import CPUCommunicator
from ray.experimental.util.types import ReduceOp

from troupe._core import Communicator
from troupe._errors import Error, MismatchError, TimeoutError
from troupe._timeouts import check_join_timeout
from troupe._worlds import Membership
from troupe.ray._actors import ask_all, checked_actors
from troupe.ray._rendezvous import meet
from troupe.ray._tensors import describe

_OPERATIONS: dict[ReduceOp, Any] = {
    ReduceOp.SUM: "sum",
    ReduceOp.PRODUCT: "prod",
    ReduceOp.MAX: "max",
    ReduceOp.MIN: "min",
    ReduceOp.AVG: "sum",
}
_REPORT_BYTES = 256


class GraphCommunicator(CPUCommunicator):  # Ray refuses any other class on actors without a GPU.
    """A `transport=` for the collectives and tensor edges of Ray's compiled graphs.

    Each graph forms a world of the actors when it is compiled, and closes it when it is torn down.
    The methods implement Ray's interface for communicators, and only Ray calls them.

    Args:
        actors: Handles of distinct actors. `actors[i]` is rank i.
        timeout: Seconds that a busy actor has to answer, now and when a graph is compiled.

    Raises:
        ValueError: There are no actors, or one is listed twice.
        troupe.TimeoutError: An actor was still busy or restarting after `timeout`.
        troupe.PeerLostError: An actor has died.
    """

    def __init__(self, actors: Iterable["ActorHandle[Any]"], *, timeout: float = 60) -> None:
        call = "GraphCommunicator"
        members = checked_actors(call, actors)
        if not members:
            raise ValueError(f"{call}: there are no actors, but it needs at least one")
        check_join_timeout(call, timeout, may_be_zero=False)
        super().__init__(len(members), members)
        for rank, actor in enumerate(members):
            if (first := self.get_rank(actor)) != rank:
                raise ValueError(f"{call}: actors[{first}] and actors[{rank}] are the same actor")
        self._has_gpus = all(ask_all(call, members, lambda _: bool(ray.get_gpu_ids()), timeout))
        self._timeout = timeout
        self._token = uuid.uuid4().hex
        # Ray pickles this object into each actor, and only that copy joins.
        self._membership: Membership | None = None
        self._report_count = 0
        self._inputs: Sequence[Any] = ()  # Of the task that is running, before Ray flattens them.

    def get_transport_name(self) -> str:
        """Returns "accelerator" if every actor has a GPU, and otherwise "cpu".

        With "cpu", Ray carries the edges itself. It allows no other name without GPUs.
        """
        return "accelerator" if self._has_gpus else "cpu"

    def initialize(self, rank: int) -> None:
        """Joins the graph's world as `rank`."""
        deadline = time.monotonic() + self._timeout

        def watch(awaited: Sequence[int]) -> None:
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"GraphCommunicator: not all of ranks {list(awaited)} joined within "
                    f"{self._timeout:g} s. An actor cannot while it is busy in a method"
                )

        super().initialize(rank)
        _hook_into_tasks()
        size = self.get_world_size()
        self._membership = meet(f"graph/{self._token}", "compiled graph", rank, size, watch)

    def destroy(self) -> None:
        """Leaves the graph's world, without waiting for the other ranks."""
        if self._membership:
            self._membership.leave(0)

    @property
    def send_stream(self) -> Any:
        """A transfer has ended when its call returns, so it needs no stream of its own."""
        return contextlib.nullcontext()

    recv_stream = send_stream

    def send(self, tensor: Any, peer_rank: int) -> None:
        """Sends `tensor` along an edge to `peer_rank`."""
        with _as_channel():
            self._world().send(tensor, peer_rank)

    def recv(self, shape: Any, dtype: Any, peer_rank: int, allocator: Any = None) -> Any:
        """Returns the next tensor from `peer_rank`.

        If there is an `allocator`, it is called with `shape` and `dtype` to make that tensor.
        """
        with _as_channel():
            return self._world().recv(peer_rank, out=allocator(shape, dtype) if allocator else None)

    def allgather(self, send_buf: Any, recv_buf: Any) -> None:
        """Fills `recv_buf` with every rank's `send_buf`, in rank order."""
        self._agree("allgather", send_buf)
        self._world().allgather(send_buf, out=recv_buf)

    def allreduce(self, send_buf: Any, recv_buf: Any, op: ReduceOp = ReduceOp.SUM) -> None:
        """Fills `recv_buf` with all ranks' `send_buf`, combined by `op`."""
        self._agree("allreduce", send_buf)
        self._world().allreduce(send_buf, _OPERATIONS[op], out=recv_buf)
        self._finish(recv_buf, op)

    def reducescatter(self, send_buf: Any, recv_buf: Any, op: ReduceOp = ReduceOp.SUM) -> None:
        """Fills `recv_buf` with this rank's part of all ranks' `send_buf`, combined by `op`."""
        self._agree("reducescatter", send_buf)
        self._world().reduce_scatter(send_buf, _OPERATIONS[op], out=recv_buf)
        self._finish(recv_buf, op)

    def _finish(self, total: Any, op: ReduceOp) -> None:
        if op == ReduceOp.AVG:
            is_whole = not (total.is_floating_point() or total.is_complex())
            total.detach().div_(self.get_world_size(), rounding_mode="trunc" if is_whole else None)

    def _world(self) -> Communicator:
        if self._membership is None or self._membership.communicator is None:
            raise Error("GraphCommunicator: only a compiled graph calls it; pass it as transport=")
        return self._membership.communicator

    def _report(self, text: str) -> list[str]:
        """Allgathers each rank's description of its input."""
        self._report_count += 1
        own = numpy.frombuffer(text.encode()[:_REPORT_BYTES].ljust(_REPORT_BYTES), numpy.uint8)
        rows = self._world().allgather(own)
        return [row.tobytes().decode(errors="replace").rstrip() for row in rows]

    def _agree(self, call: str, x: Any) -> None:
        """Checks that the tensors match. A mismatch in the collective would end the graph."""
        tensors = self._inputs if len(self._inputs) > 1 else [x]
        text = " and ".join(f"a {describe(tensor)}" for tensor in tensors)
        if len(text) > _REPORT_BYTES:
            text = f"{text[: _REPORT_BYTES - 32]}... (checksum {zlib.crc32(text.encode()):08x})"
        reports = self._report(text)
        for rank, report in enumerate(reports):
            if report != reports[0]:
                raise MismatchError(
                    f"{call} in a compiled graph: rank 0 has {reports[0]}, but rank {rank} has "
                    f"{report}; every rank must return a tensor of the same shape and dtype"
                )


@contextlib.contextmanager
def _as_channel() -> Iterator[None]:
    """Turns errors into RayChannelError, on which an actor leaves a graph's loop."""
    try:
        yield
    except MismatchError:
        raise
    except Error as error:
        raise RayChannelError(str(error)) from error


def _communicator_of(task: Any) -> GraphCommunicator | None:
    with contextlib.suppress(KeyError):  # An edge that has closed has taken it off Ray's list.
        found = task.collective_op and task.collective_op.get_communicator()
        if isinstance(found, GraphCommunicator):
            return found
    return None


def _describe_refused(value: Any) -> str:
    if isinstance(value, Exception):
        return f"raised {getattr(value, 'cause', value)!r}"
    if hasattr(value, "is_cuda"):
        return f"a {describe(value)}, which Ray refuses"
    return f"an object of type {type(value).__name__}"


@functools.cache
def _hook_into_tasks() -> None:
    """Ray tells a communicator neither of a collective that one rank skips, nor of a teardown.

    The other ranks would wait for ever, or be given that rank's tensor of the next execution.
    """
    rays_compute, rays_cancel = ExecutableTask._compute, ExecutableTask.cancel

    def compute(task: Any, *arguments: Any, **options: Any) -> bool:
        if (communicator := _communicator_of(task)) is None:
            return rays_compute(task, *arguments, **options)
        inputs, count = task._intermediate_future.wait(), communicator._report_count
        communicator._inputs = inputs
        try:
            must_exit = rays_compute(task, *arguments, **options)
        finally:
            communicator._inputs = ()
        if communicator._report_count == count:
            with contextlib.suppress(Error):  # This rank has an error to show already.
                communicator._report(" and ".join(map(_describe_refused, inputs)))
        return must_exit

    def cancel(task: Any) -> None:
        communicator = _communicator_of(task)
        try:
            rays_cancel(task)  # type: ignore[no-untyped-call]
        finally:
            if communicator:
                communicator.destroy()

    ExecutableTask._compute = compute  # type: ignore[method-assign, assignment]
    ExecutableTask.cancel = cancel  # type: ignore[method-assign]
