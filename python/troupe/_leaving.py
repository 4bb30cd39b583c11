"""Leaving, as the process exits, the worlds that no controller will close.

That sees what has been sent to its receivers, and tells them that this rank has not died.
"""

import atexit
import functools
import os
import sys

from troupe._errors import is_fault
from troupe._worlds import Membership

TIME_TO_LEAVE = 10.0

_memberships: list[Membership] = []


def leave_at_exit(membership: Membership) -> None:
    _register()
    _memberships.append(membership)


def leave_now(membership: Membership, timeout: float) -> None:
    """Does nothing unless it was to be left at exit."""
    if membership in _memberships:
        _memberships.remove(membership)
        membership.leave(timeout)


@functools.cache
def _register() -> None:
    atexit.register(_leave_all, os.getpid())
    if util := sys.modules.get("multiprocessing.util"):  # Its forked children skip `atexit`.
        util.Finalize(None, _leave_all, [os.getpid()], exitpriority=0)


def _leave_all(member: int) -> None:
    """A process that has failed must not wait for ranks that are waiting for it."""
    has_failed = hasattr(sys, "last_value") or is_fault(sys.exc_info()[1])
    while _memberships and os.getpid() == member:
        membership = _memberships.pop()
        if not has_failed:
            membership.leave(TIME_TO_LEAVE)
