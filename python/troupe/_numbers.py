"""Checking the integers that users give."""

import operator
from typing import Any


def checked_integer(call: str, noun: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{call}: {noun} is {value!r:.100}, but must be an integer") from None
