"""The exceptions of communication. A bad argument is a plain TypeError or ValueError."""

import builtins
from typing import Any


class Error(RuntimeError):
    """A world or a communicator cannot be used, or cannot be formed."""

    __module__ = "troupe"


class PeerLostError(Error):
    """A member has died, aborted or gone silent, and so the communicator has failed."""

    __module__ = "troupe"
    rank: int | None
    """The lost member's rank in its world."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        self.rank = None  # A default in the class would hide it from Ray's wrapper of the error.


def peer_lost(text: str, rank: int | None) -> PeerLostError:
    error = PeerLostError(text)
    error.rank = rank
    return error


class MismatchError(Error, ValueError):
    """Members disagree on a call, a shape or a dtype."""

    __module__ = "troupe"
    received: Any
    """From `recv`: the message, which did not fit `out`."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        self.received = None


class DeadlockError(Error):
    """Members wait only for each other. It lists what each was waiting for."""

    __module__ = "troupe"


class TimeoutError(Error, builtins.TimeoutError):
    """A call has outlasted its `timeout`, here or on another member."""

    __module__ = "troupe"
