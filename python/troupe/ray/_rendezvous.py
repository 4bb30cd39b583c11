"""Forming a private world with no driver to help, through Ray's key-value store.

The first member posts a call with a fresh token, the others post their cards under that token, and
it posts the list to each. So whatever an earlier use of the place has left behind is never taken
for a card. Keys are deleted once they have been read.
"""

import itertools
import json
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from ray.experimental import internal_kv

from troupe._core import Communicator
from troupe._errors import MismatchError
from troupe._worlds import Membership

_NAMESPACE = b"troupe"
_SHORTEST_PAUSE = 0.001
_LONGEST_PAUSE = 0.05

# Is told again and again which ranks are awaited, and raises to give up.
Watch = Callable[[Sequence[int]], None]


def post(key: str, value: Any) -> None:
    internal_kv._internal_kv_put(key, json.dumps(value), overwrite=True, namespace=_NAMESPACE)


def read(key: str) -> Any:
    value = internal_kv._internal_kv_get(key, namespace=_NAMESPACE)
    return None if value is None else json.loads(value)


def erase(key: str, is_prefix: bool = False) -> None:
    internal_kv._internal_kv_del(key.encode(), del_by_prefix=is_prefix, namespace=_NAMESPACE)


def meet(place: str, name: str, rank: int, size: int, watch: Watch) -> Membership:
    """Waits until `size` processes have come to `place`. The name is for messages."""
    membership = Membership(name, is_private=True)
    try:
        for turn in itertools.count():
            entries = exchange(f"{place}/call/{turn}", rank, size, watch, card=membership.card)
            if odd := [other for other in entries if other["size"] != entries[0]["size"]]:
                raise MismatchError(
                    f"{name}: its size is {entries[0]['size']} for rank 0, but {odd[0]['size']} "
                    f"for rank {odd[0]['rank']}; give every member the same"
                )
            if membership.join([other["card"] for other in entries]):
                break
        membership.make_connections()
    except BaseException:
        membership.leave(0)
        raise
    return membership


def exchange(call: str, rank: int, size: int, watch: Watch, **own: Any) -> list[dict[str, Any]]:
    """Returns every member's `own`, by rank. It ends early if they disagree on the size."""
    entry = own | {"rank": rank, "size": size, "box": uuid.uuid4().hex}
    return (_lead if rank == 0 else _follow)(call, entry, _pausing(watch))


def connect(
    membership: Membership, name: str, size: int, entries: list[dict[str, Any]]
) -> Communicator | None:
    """Connects those that have exchanged `card` and `world_rank`, in a world of `size` ranks."""
    cards = {entry["world_rank"]: entry["card"] for entry in entries}
    communicator = membership.connect(size, cards, int(entries[0]["box"][:16], 16), name)
    if communicator is not None:
        membership.make_connections()
    return communicator


def _pausing(watch: Watch) -> Watch:
    began = time.monotonic()

    def pause(awaited: Sequence[int]) -> None:
        watch(awaited)
        time.sleep(min(_SHORTEST_PAUSE + (time.monotonic() - began) / 10, _LONGEST_PAUSE))

    return pause


def _lead(call: str, own: dict[str, Any], pause: Watch) -> list[dict[str, Any]]:
    answers = f"answer/{own['box']}/"
    entries = {0: own}
    post(call, answers)
    try:
        while all(entry["size"] == own["size"] for entry in entries.values()):
            keys = internal_kv._internal_kv_list(answers, namespace=_NAMESPACE)
            ranks = [int(key.rpartition(b"/")[2]) for key in keys]
            # At the end all are read anew, as a member may have given up or been replaced.
            known = entries if len(ranks) + 1 < own["size"] else {}
            found = {rank: known.get(rank) or read(f"{answers}{rank}") for rank in ranks}
            entries = {0: own} | {rank: entry for rank, entry in found.items() if entry}
            if not (awaited := [rank for rank in range(own["size"]) if rank not in entries]):
                break
            pause(awaited)
    finally:
        erase(call)
        erase(answers, is_prefix=True)
    ordered = [entries[rank] for rank in sorted(entries)]
    for entry in ordered[1:]:
        post(f"box/{entry['box']}", ordered)
    return ordered


def _follow(call: str, own: dict[str, Any], pause: Watch) -> list[dict[str, Any]]:
    box = f"box/{own['box']}"
    others = [rank for rank in range(own["size"]) if rank != own["rank"]]
    posted = [box]
    try:
        while (entries := read(box)) is None:
            if (answers := read(call)) and (answer := f"{answers}{own['rank']}") not in posted:
                posted.append(answer)
                post(answer, own)
            pause(others)
        return list(entries)
    finally:
        for key in posted:
            erase(key)
