"""A world for each process group that `troupe.torch.world` has been asked about."""

import threading
import weakref
from typing import Any

import torch
from torch.distributed import distributed_c10d

from troupe import _leaving, _torch_rendezvous, _worlds
from troupe._core import Communicator
from troupe._errors import Error
from troupe._timeouts import check_timeout

_CALL = "troupe.torch.world"
_TIME_TO_LEAVE_DESTROYED = 0.05  # The other members may not notice for a long time.

_lock = threading.Lock()
# PyTorch must be able to free a group that has been destroyed, and with it the store's port.
_memberships: dict["weakref.ref[Any]", _worlds.Membership] = {}


def communicator_of(group: Any, timeout: float | None) -> Communicator:
    check_timeout(_CALL, timeout)
    _leave_destroyed_groups()
    group = _checked(group)
    if (membership := _memberships.get(weakref.ref(group))) is None:
        # Only the default group has every rank, as MPI_COMM_WORLD must.
        is_for_mpi = group is torch.distributed.group.WORLD and _worlds.can_join_for_mpi()
        name = f"troupe.torch group {group.group_name}"
        membership = _worlds.Membership(name, is_private=not is_for_mpi)
        store = distributed_c10d._get_process_group_store(group)
        _torch_rendezvous.join(membership, _CALL, store, group.rank(), group.size(), timeout)
        with _lock:
            _memberships[weakref.ref(group)] = membership
    assert membership.communicator is not None
    return membership.communicator


def _checked(group: Any) -> Any:
    if not torch.distributed.is_initialized():
        raise Error(f"{_CALL}: there is no process group; call init_process_group first")
    if group is None:
        return torch.distributed.group.WORLD
    if isinstance(group, int) and group == torch.distributed.GroupMember.NON_GROUP_MEMBER:
        raise ValueError(f"{_CALL}: this rank is not in the group; call it only on those that are")
    if not isinstance(group, torch.distributed.ProcessGroup):
        raise TypeError(f"{_CALL}: group is {group!r}, but must be a process group or None")
    if not _exists(group):
        raise ValueError(f"{_CALL}: the group has been destroyed; make it again")
    return group


def _exists(group: Any) -> bool:
    return group in distributed_c10d._world.pg_map


def _leave_destroyed_groups() -> None:
    """PyTorch tells nobody but a group's own backend that it has destroyed it."""
    with _lock:
        for reference in [each for each in _memberships if not _exists(each())]:
            _leaving.leave_now(_memberships.pop(reference), _TIME_TO_LEAVE_DESTROYED)
