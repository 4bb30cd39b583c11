"""How the ranks of torch.distributed find one another."""

import datetime
import importlib
import json
import math
import os
import urllib.parse
from collections.abc import Iterator
from typing import Any

import numpy
from torch._C._distributed_c10d import Store, TCPStore
from torch.distributed import constants

from troupe import _leaving, _rendezvous, _worlds
from troupe._addresses import own_addresses, reachable_address
from troupe._core import Communicator
from troupe._errors import Error
from troupe._exchange import Meeting
from troupe._stores import open_store


def join(
    membership: _worlds.Membership,
    title: str,
    store: Any,
    rank: int,
    size: int,
    timeout: float | None = None,
) -> Communicator:
    """Forms a world through a group's own store, by default within the store's time-out."""
    if timeout is None:
        timeout = store.timeout.total_seconds() or math.inf  # To PyTorch, 0 is no limit.
    meeting = Meeting(open_store(title, store), title, rank, size, timeout)
    communicator = _rendezvous.join_together(meeting, "troupe.group", membership)
    _leaving.leave_at_exit(membership)
    return communicator


def stand_in_for_master() -> None:
    """Lets env:// work in a world of Troupe's, where it would fail for want of variables."""
    handlers = importlib.import_module("torch.distributed.rendezvous")._rendezvous_handlers
    by_environment = handlers["env"]

    def meet(url: str, **options: Any) -> Iterator[tuple[Store, int, int]]:
        given = dict(urllib.parse.parse_qsl(urllib.parse.urlparse(url).query))
        has_rank = "rank" in given or "RANK" in os.environ
        if ("MASTER_ADDR" in os.environ and has_rank) or not _worlds.has_default_world():
            yield from by_environment(url, **options)
            return
        world = _worlds.world()
        for name, due in (("rank", world.rank), ("world_size", world.size)):
            if int(given.get(name, due)) != due:
                raise ValueError(
                    f"init_process_group: {name} is {given[name]}, but in troupe.world() it is "
                    f"{due}; leave it off, or set MASTER_ADDR and MASTER_PORT"
                )
        timeout = options.get("timeout", constants.default_pg_timeout)
        yield _open_store(world, timeout), world.rank, world.size

    handlers["env"] = meet


def _open_store(world: Communicator, timeout: datetime.timedelta) -> Store:
    """Rank 0 serves it on a free port."""
    seconds = timeout.total_seconds()
    if world.rank == 0:
        store = TCPStore("127.0.0.1", 0, world.size, True, timeout, wait_for_workers=False)
        address = json.dumps([own_addresses(), store.port]).encode()
        world.bcast(numpy.frombuffer(address, numpy.uint8), timeout=seconds)
        return store
    addresses, port = json.loads(world.bcast(timeout=seconds).tobytes())
    if (host := reachable_address(addresses, port)) is None:
        raise Error(
            f"init_process_group: rank {world.rank} cannot reach rank 0's store, on port {port} of "
            f"{addresses}; set MASTER_ADDR, MASTER_PORT, RANK and WORLD_SIZE to use an open port"
        )
    return TCPStore(host, port, world.size, False, timeout)
