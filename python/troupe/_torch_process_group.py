"""The backend, for PyTorch before 2.16, where it takes the place of the whole process group."""

import datetime
import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch._C import _distributed_c10d as c10d
from torch.distributed import distributed_c10d

from troupe._torch_calls import Calls
from troupe._torch_group import Group
from troupe._torch_work import Work

_c10d: Any = distributed_c10d  # What it has depends on the version.


def create(options: Any, _backend_options: object) -> Any:
    _extend_torch()
    return ProcessGroup(Group.create(options))


def _collective(name: str, method: str | None = None) -> Any:
    """The method of `Calls`, under a name that some version calls."""

    def call(self: "ProcessGroup", *args: Any, **kwargs: Any) -> Any:
        last = kwargs.get("opts", args[-1] if args else None)
        if not type(last).__name__.endswith("Options"):
            # A short form, such as allreduce(tensor). PyTorch completes it, and calls back.
            return getattr(c10d.ProcessGroup, name)(self, *args, **kwargs)
        work = getattr(Calls, method or name)(self, *args, **kwargs)
        if _KEEPS_WORK_ALIVE:
            return work
        return LastingWork(work, len(work.tensors) if name.endswith("coalesced") else 1)

    return call


class ProcessGroup(Calls, c10d.ProcessGroup):  # type: ignore[misc]
    """It is its own backend too, for the code that asks it for one."""

    supports_coalescing = False
    supports_shrinking = True
    supports_splitting = True

    def __init__(self, group: Group) -> None:
        c10d.ProcessGroup.__init__(self, group.rank, group.size)
        self._group = group
        self._name = ""

    allgather = _collective("allgather")
    allreduce = _collective("allreduce")
    allreduce_coalesced = _collective("allreduce_coalesced")
    barrier = _collective("barrier")
    broadcast = _collective("broadcast")
    reduce_scatter = _collective("reduce_scatter")
    alltoall_base = _collective("alltoall_base", "all_to_all_single")
    _allgather_base = _collective("_allgather_base", "all_gather_single")
    _reduce_scatter_base = _collective("_reduce_scatter_base", "reduce_scatter_single")
    allgather_into_tensor_coalesced = _collective(
        "allgather_into_tensor_coalesced", "all_gather_single_coalesced"
    )
    reduce_scatter_tensor_coalesced = _collective(
        "reduce_scatter_tensor_coalesced", "reduce_scatter_single_coalesced"
    )

    def allgather_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        """PyTorch 2.6 passes no options, and cannot call this back."""
        return super().allgather_coalesced(outputs, inputs, opts or c10d.AllgatherOptions())

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu"), torch.device("cuda")]

    def _get_backend(self, device: torch.device) -> Any:
        return self

    def get_group_store(self) -> Any:
        return self._group.store

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def monitored_barrier(self, timeout: datetime.timedelta, wait_all_ranks: bool = False) -> None:
        self._group.monitored_barrier(timeout.total_seconds(), wait_all_ranks)

    def split_group(
        self,
        new_ranks: list[int],
        timeout: datetime.timedelta | None = None,
        opts: object = None,
        group_name: str | None = None,
        group_desc: str | None = None,
        device_types: object = None,
    ) -> "ProcessGroup | None":
        if self._group.rank not in new_ranks:
            return None
        name = group_name or f"{self._name}:split:{new_ranks}"
        store = c10d.PrefixStore(name, self._group.store)
        part = ProcessGroup(
            self._group.part("split_group", store, new_ranks, timeout or self._group.timeout)
        )
        part.setGroupName(name)
        part._set_group_desc(group_desc or f"{self.group_desc}:split")
        return part

    def shrink(self, excluded: list[int], flags: int = 0, opts: Any = None) -> "ProcessGroup":
        survivors = self._group.shrink(excluded, flags)
        if opts is not None:
            survivors.timeout = opts._timeout
        return ProcessGroup(survivors)


_KEEPS_WORK_ALIVE = torch.__version__ >= "2.7"
_lasting: set["LastingWork"] = set()


class LastingWork(c10d.Work):
    """For PyTorch 2.6, whose C++ lets a work's Python object die, and then waits for ever.

    When Python lets go of one that C++ may still use, it revives itself. It then holds the real
    work weakly, since the group keeps that until it has succeeded. C++ asks for the future, or
    waits `uses` times.
    """

    def __init__(self, work: Work, uses: int) -> None:
        super().__init__()
        self._held: Work | None = work
        self._work = weakref.ref(work)
        self._uses = uses

    def __del__(self) -> None:
        if self._uses > 0:
            self._held = None
            _lasting.add(self)

    def wait(self, timeout: datetime.timedelta = datetime.timedelta(0)) -> bool:
        work = self._use(1)
        return work is None or work.wait(timeout)

    def is_completed(self) -> bool:
        return (work := self._work()) is None or work.is_completed()

    def get_future(self) -> Any:
        return self._use(self._uses).get_future()

    def result(self) -> Any:
        return self._use(self._uses).result()

    def _use(self, count: int) -> Any:
        self._held = self._work()
        self._uses -= count
        if self._uses <= 0:
            _lasting.discard(self)
        return self._held


@functools.cache
def _extend_torch() -> None:
    """Takes over, for Troupe's groups alone, the functions that assume one of PyTorch's."""

    def for_own_groups(name: str, own: Callable[..., Any]) -> None:
        if (torchs := getattr(_c10d, name, None)) is not None:
            setattr(
                _c10d,
                name,
                lambda first, *rest, **named: (own if isinstance(first, Calls) else torchs)(
                    first, *rest, **named
                ),
            )

    for_own_groups("_shutdown_backend", ProcessGroup.shutdown)  # In 2.6.
    for_own_groups("_maybe_attach_flight_recorder", lambda *_: None)  # In 2.15.
    for_own_groups("_create_shrunk_process_group", _name_shrunk_group)


def _name_shrunk_group(group: ProcessGroup, _ranks: object, metadata: Any, *_rest: object) -> Any:
    group.setGroupName(metadata["new_group_name"])
    return group


def _allow_monitored_barrier() -> None:
    """Before 2.14, PyTorch refuses every backend but gloo."""
    torchs = distributed_c10d.monitored_barrier

    @functools.wraps(torchs)
    def monitored_barrier(
        group: Any = None, timeout: Any = None, wait_all_ranks: bool = False
    ) -> Any:
        own = torch.distributed.group.WORLD if group is None else group
        if not isinstance(own, ProcessGroup):
            return torchs(group, timeout, wait_all_ranks)
        if isinstance(timeout, float):
            timeout = datetime.timedelta(seconds=timeout)
        limit = torch.distributed.default_pg_timeout if timeout is None else timeout
        return own.monitored_barrier(limit, wait_all_ranks)

    torch.distributed.monitored_barrier = _c10d.monitored_barrier = monitored_barrier


if torch.__version__ < "2.14":
    _allow_monitored_barrier()
