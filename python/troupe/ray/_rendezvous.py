"""Forming a private world with no driver to help, through Ray's key-value store."""

import json
from typing import Any

from troupe import _exchange, _rendezvous
from troupe._core import Communicator
from troupe._exchange import Entry, Meeting
from troupe._exchange import Watch as Watch
from troupe._worlds import Membership
from troupe.ray._store import RayStore

_store = RayStore()


def post(key: str, value: Any) -> None:
    _store.set(key, json.dumps(value))


def read(key: str) -> Any:
    return json.loads(_store.get(key) or "null")


def erase(key: str) -> None:
    _store.delete(key)


def meet(place: str, name: str, rank: int, size: int, watch: Watch) -> Membership:
    """Waits until `size` processes have come to `place`. The name is for messages."""
    membership = Membership(name, is_private=True)
    _rendezvous.join(Meeting(_store, name, rank, size, watch=watch), f"{place}/call", membership)
    return membership


def exchange(call: str, rank: int, size: int, watch: Watch, **own: Any) -> list[Entry]:
    """Returns every member's `own`, by rank."""
    meeting = Meeting(_store, "connecting actors", rank, size, watch=watch)
    return _exchange.exchange(meeting, call, **own)


def connect(
    membership: Membership, name: str, size: int, entries: list[Entry]
) -> Communicator | None:
    """Connects those that have exchanged `card` and `world_rank`, in a world of `size` ranks."""
    cards = {entry["world_rank"]: entry["card"] for entry in entries}
    communicator = membership.connect(size, cards, int(entries[0]["box"][:16], 16), name)
    if communicator is not None:
        membership.make_connections()
    return communicator
