"""The exceptions of communication. A bad argument is a plain TypeError or ValueError."""

import builtins
import traceback
from typing import Any

_MOST_CHARACTERS = 600


class Error(RuntimeError):
    """A world or a communicator cannot be used, or cannot be formed.

    It is a `RuntimeError`, and the base class of the other exceptions in `troupe`.
    """

    __module__ = "troupe"


class PeerLostError(Error):
    """A member has died, aborted or gone silent, and so the communicator has failed.

    Attributes:
        rank: The lost member's rank in its world, or None if that is not known.
    """

    __module__ = "troupe"
    rank: int | None

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        self.rank = None  # A default in the class would hide it from Ray's wrapper of the error.


def peer_lost(text: str, rank: int | None) -> PeerLostError:
    error = PeerLostError(text)
    error.rank = rank
    return error


def shorten(reason: object) -> str:
    """As text that other members can be sent."""
    try:
        text = str(reason)
    except Exception:
        text = f"<unprintable {type(reason).__name__}>"
    text = text.encode(errors="backslashreplace").decode().replace("\0", "\\0")
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "..."


def describe(exception: BaseException) -> str:
    return f"{type(exception).__name__}: {shorten(exception)}".removesuffix(": ")


def has_been_through_troupe(error: BaseException) -> bool:
    """Below the function that has caught it."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(frame.f_globals.get("__name__", "").startswith("troupe.") for frame in frames[1:])


def is_fault(exception: BaseException | None) -> bool:
    """Whether a block that it leaves has gone wrong."""
    if isinstance(exception, SystemExit):
        return exception.code not in (None, 0)
    return exception is not None and not isinstance(exception, GeneratorExit)


class MismatchError(Error, ValueError):
    """Ranks disagree on a call or its arguments, or an exception has made one skip the call.

    It is also a `ValueError`.

    Attributes:
        received: From `recv`, the array that did not fit `out`. Otherwise None.
    """

    __module__ = "troupe"
    received: Any

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        self.received = None


class DeadlockError(Error):
    """The ranks wait only for each other. The message lists what each was waiting for."""

    __module__ = "troupe"


class TimeoutError(Error, builtins.TimeoutError):
    """A call has outlasted its `timeout`, here or on another member.

    It is also a built-in `TimeoutError`.
    """

    __module__ = "troupe"
