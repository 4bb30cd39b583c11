"""The backend, for PyTorch 2.16 and later. PyTorch puts a process group of its own round it."""

import functools
from typing import Any

import torch
from torch._C import _distributed_c10d as c10d
from torch.distributed import distributed_c10d

from troupe._torch_calls import Calls
from troupe._torch_group import Group


def create(options: Any, _backend_options: object) -> Any:
    return Backend(Group.create(options))


class Backend(Calls, c10d.Backend):
    supports_splitting = True
    supports_shrinking = True

    def __init__(self, group: Group) -> None:
        c10d.Backend.__init__(self, group.rank, group.size)
        self._group = group

    @property
    def options(self) -> c10d.Backend.Options:
        return c10d.Backend.Options("troupe", self._group.timeout)

    def monitored_barrier(self, opts: Any, wait_all_ranks: bool) -> None:
        self._group.monitored_barrier(opts.timeout.total_seconds(), wait_all_ranks)

    def split(self, store: Any, ranks: list[int], opts: Any) -> "Backend | None":
        if self._group.rank not in ranks:
            return None
        return Backend(self._group.part("split_group", store, ranks, opts._timeout))

    def merge(self, store: Any, opts: Any, rank: int, size: int) -> "Backend":
        title = f"process group {opts.group_name}"
        return Backend(Group("merge_remote_group", title, store, rank, size, opts._timeout))

    def shrink(
        self, ranks_to_exclude: list[int], shrink_flags: int = 0, opts_override: Any = None
    ) -> "Backend":
        _label_shrunk_groups()
        survivors = self._group.shrink(ranks_to_exclude, shrink_flags)
        if opts_override is not None:
            survivors.timeout = opts_override._timeout
        return Backend(survivors)


@functools.cache
def _label_shrunk_groups() -> None:
    """PyTorch labels any shrunk backend as gloo, and DistributedDataParallel would then crash."""
    torchs = distributed_c10d._create_shrunk_process_group

    def create_shrunk(backend: Any, *args: Any, **kwargs: Any) -> c10d.ProcessGroup:
        group = torchs(backend, *args, **kwargs)
        if isinstance(backend, Backend):
            custom = c10d.ProcessGroup.BackendType.CUSTOM
            for device in ("cpu", "cuda"):
                group._register_backend(torch.device(device), custom, backend)
            group._set_default_backend(custom)
        return group

    distributed_c10d._create_shrunk_process_group = create_shrunk  # type: ignore[assignment]
