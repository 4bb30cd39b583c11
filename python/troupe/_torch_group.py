"""What lies behind one process group, in any version of PyTorch: a private world and its state."""

import contextlib
import datetime
import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy
from torch._C._distributed_c10d import PrefixStore

from troupe import _leaving, _torch_rendezvous
from troupe._errors import Error, TimeoutError
from troupe._torch_errors import reword
from troupe._torch_work import Pending
from troupe._worlds import Membership

_SHRINK_ABORT = 0x1  # torch.distributed has it from 2.10.
_MOST_RANKS_NAMED = 8


class Group:
    def __init__(
        self, call: str, title: str, store: Any, rank: int, size: int, timeout: datetime.timedelta
    ) -> None:
        self.title = title
        self.store = store
        self.rank = rank
        self.size = size
        self.timeout = timeout
        self.pending = Pending()
        self._membership = Membership(title, is_private=True)
        try:
            self.members = _torch_rendezvous.join(self._membership, title, store, rank, size)
        except Error as error:
            reword(error, call)
            raise
        # The program's messages may have any tag, so the monitor's need a context of their own.
        self._monitor = self.members._subset(list(range(size)), 0)
        self._monitor_tags = itertools.count()

    @classmethod
    def create(cls, options: Any) -> "Group":
        """From what PyTorch passes to a backend's creator."""
        call, title = "init_process_group", "the default process group"
        if ranks := options.global_ranks_in_group:
            call, title = "new_group", f"process group {options.group_id} (global {_list(ranks)})"
        place = options.store, options.group_rank, options.group_size
        return cls(call, title, *place, options.timeout)

    @property
    def timeout(self) -> datetime.timedelta:
        return datetime.timedelta(seconds=self.seconds or 0)

    @timeout.setter
    def timeout(self, timeout: datetime.timedelta) -> None:
        self.seconds = timeout.total_seconds() or None  # To PyTorch, 0 is no limit.

    def part(
        self, call: str, store: Any, ranks: Sequence[int], timeout: datetime.timedelta
    ) -> "Group":
        """A group of those ranks, which must have this one. The others take no part."""
        if not all(0 <= rank < self.size for rank in ranks):
            raise ValueError(
                f"{call}: the ranks are {list(ranks)}, but must be from 0 to {self.size - 1}"
            )
        title = f"the group of {_list(ranks)} of {self.title}"
        return Group(call, title, store, ranks.index(self.rank), len(ranks), timeout)

    def shrink(self, excluded: Sequence[int], flags: int) -> "Group":
        """Leaves this group for one without those ranks, which may be dead, hung or busy."""
        for work in () if flags & _SHRINK_ABORT else self.pending.all():
            with contextlib.suppress(Error):  # It is for the caller's own wait to raise.
                work.wait()
        ranks = [rank for rank in range(self.size) if rank not in excluded]
        survivors = self.part(
            "shrink_group", PrefixStore("shrunk", self.store), ranks, self.timeout
        )
        self.leave(0)
        return survivors

    def leave(self, seconds: float) -> None:
        """Waits that long for the other ranks to leave too."""
        _leaving.leave_now(self._membership, seconds)
        self.store = None  # So that its port is freed.

    def monitored_barrier(self, seconds: float, names_all: bool) -> None:
        """Every rank reports to rank 0, which tells them all who has not done so in time."""
        tag = next(self._monitor_tags)
        try:
            if self.rank == 0:
                late = self._find_late_ranks(tag, seconds)
                for rank in range(1, self.size):
                    self._monitor.send(numpy.array(late, int), rank, tag, timeout=self.seconds)
            else:
                late = self._report(tag, seconds)
        except Error as error:
            reword(error, "monitored_barrier")
            raise
        if late:
            named = late if names_all else late[:1]
            # Programs look for these words, which are gloo's too.
            raise TimeoutError(
                f"monitored_barrier on {self.title}: {'Ranks' if len(named) > 1 else 'Rank'} "
                f"{', '.join(map(str, named))} failed to pass monitoredBarrier in "
                f"{1000 * seconds:.0f} ms"
            )

    def _find_late_ranks(self, tag: int, seconds: float) -> list[int]:
        deadline, late = time.monotonic() + seconds, []
        for rank in range(1, self.size):
            try:
                self._monitor.recv(rank, tag, timeout=max(deadline - time.monotonic(), 0))
            except TimeoutError:
                late.append(rank)
        return late

    def _report(self, tag: int, seconds: float) -> list[int]:
        """It waits longer than rank 0 does, so as not to blame that for another's delay."""
        self._monitor.send(0, 0, tag, timeout=self.seconds)
        try:
            late = self._monitor.recv(0, tag, timeout=self.seconds and self.seconds + seconds)
        except TimeoutError:
            return [0]
        return list(late.tolist())


def _list(ranks: Sequence[int]) -> str:
    named = ", ".join(map(str, ranks[:_MOST_RANKS_NAMED]))
    rest = f" and {len(ranks) - _MOST_RANKS_NAMED} more" if len(ranks) > _MOST_RANKS_NAMED else ""
    return f"rank{'s' * (len(ranks) > 1)} {named}{rest}"
