"""Importing this makes "troupe" a backend of torch.distributed. `world` serves any backend."""

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "troupe.torch needs PyTorch; install it with `pip install 'troupe-mpi[torch]'`",
        name=error.name,
    ) from error

if torch.__version__ < "2.6" or not torch.distributed.is_available():
    raise ImportError(
        f"troupe.torch needs PyTorch 2.6 or later, built with torch.distributed, but this is "
        f"{torch.__version__}; upgrade it with `pip install --upgrade torch`"
    )

from troupe import _torch_compile, _torch_refusals, _torch_rendezvous, _torch_worlds
from troupe._core import Communicator
from troupe._torch_calls import Calls

# Before 2.14 a backend cannot be written in Python. Before 2.16, PyTorch hides its work behind a
# wrapper that never says that it has completed, nor which rank a message came from.
if torch.__version__ >= "2.16":
    from troupe._torch_backend import create as _create
else:
    from troupe._torch_process_group import create as _create

__all__ = ["register", "world"]


def register() -> None:
    """Makes "troupe" a backend of `torch.distributed`. Calling it again does nothing.

    A process that has imported both `troupe` and `torch` has called it. Name it where a function is
    needed, as in Ray's `worker_process_setup_hook`.
    """
    if "TROUPE" not in torch.distributed.Backend._plugins:
        torch.distributed.Backend.register_backend(
            "troupe", _create, extended_api=True, devices=["cpu", "cuda"]
        )
        _torch_rendezvous.stand_in_for_master()
        _torch_refusals.watch_own_checks(Calls)
        _torch_compile.hide_from_dynamo()


def world(
    group: "torch.distributed.ProcessGroup | None" = None, timeout: float | None = None
) -> Communicator:
    """Gives the communicator of a process group, whatever the group's backend.

    The first call for a group is collective: it forms a world, and returns when all of the group's
    ranks have made it. Later calls return the same communicator at once. Do not use it after the
    group has been destroyed.

    Args:
        group: A process group that has this rank, or None for the default group.
        timeout: Seconds that the first call waits for the other ranks, or None for the time-out
            that `init_process_group` was given.

    Returns:
        A communicator in which each process has its rank in the group.

    Raises:
        ValueError: This rank is not in the group, or the group has been destroyed.
        troupe.TimeoutError: A rank has not made the call in time. The message names it.
        troupe.Error: There is no process group yet.
    """
    return _torch_worlds.communicator_of(group, timeout)


register()
