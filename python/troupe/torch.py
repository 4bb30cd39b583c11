"""Importing this makes "troupe" a backend of torch.distributed."""

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "troupe.torch needs PyTorch; install it with `pip install 'troupe-mpi[torch]'`",
        name=error.name,
    ) from error

# The earliest version that this has been checked with. How a backend plugs in keeps changing.
if torch.__version__ < "2.16" or not torch.distributed.is_available():
    raise ImportError(
        f"troupe.torch needs PyTorch 2.16 or later, built with torch.distributed, but this is "
        f"{torch.__version__}; upgrade it with `pip install --upgrade torch`"
    )

from troupe import _torch_refusals, _torch_rendezvous
from troupe._torch_backend import Backend

__all__ = ["register"]


def register() -> None:
    """Makes "troupe" a backend of `torch.distributed`. Calling it again does nothing.

    Importing `troupe.torch` calls it. Name it where a function is needed, as in Ray's
    `worker_process_setup_hook`.
    """
    if "TROUPE" not in torch.distributed.Backend._plugins:
        torch.distributed.Backend.register_backend(
            "troupe", Backend, extended_api=True, devices=["cpu", "cuda"]
        )
        _torch_rendezvous.stand_in_for_master()
        _torch_refusals.watch_own_checks(Backend)


register()
