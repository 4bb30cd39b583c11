"""Checking the time-outs that users give."""

import numbers


def check_join_timeout(call: str, timeout: object, *, may_be_zero: bool = True) -> None:
    """Checks how long a call waits for other processes. None is not allowed."""
    if not isinstance(timeout, numbers.Real):
        raise TypeError(f"{call}: timeout is {timeout!r}, but must be a number of seconds")
    if not (float(timeout) >= 0 if may_be_zero else float(timeout) > 0):
        least = "0 or more" if may_be_zero else "more than 0"
        raise ValueError(f"{call}: timeout is {timeout}, but must be {least} seconds")


def check_timeout(call: str, timeout: float | None) -> None:
    """Checks a timeout that may be None, for no limit."""
    if timeout is not None:
        check_join_timeout(call, timeout)
