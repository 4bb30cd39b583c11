"""The exceptions of communication. A bad argument is a plain TypeError or ValueError."""

import builtins
from typing import Any


class Error(RuntimeError):
    """A world or a communicator cannot be used, or cannot be formed."""

    __module__ = "troupe"


class PeerLostError(Error):
    """A member has died, aborted or gone silent, and so its world has failed."""

    __module__ = "troupe"
    rank: int | None = None
    """The lost member's rank in its world."""


class MismatchError(Error, ValueError):
    """Members disagree on a call, a shape or a dtype."""

    __module__ = "troupe"
    received: Any = None
    """From `recv`: the message, which did not fit `out`."""


class TimeoutError(Error, builtins.TimeoutError):
    """A call has outlasted its `timeout`, here or on another member."""

    __module__ = "troupe"
