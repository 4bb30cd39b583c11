"""Restating the library's errors for users of pipes and reshardings.

Those hold no communicator, and know their actors as "producer 2" or "target 0". The library has
more to say than the kind of an error, such as a lost process's host or a limit that ran out, so its
text is kept, with their words in place of its own.
"""

import re
from collections.abc import Callable

from troupe._errors import Error, describe

# The call that the user did not make, and advice that they cannot follow.
_OMITTED = re.compile(
    r"^\w+( on [^:]*)?: |; shrink the communicator.*|, so this communicator has failed"
    r"|(?:(?<=\d s)|(?<=interrupted)) in \w+| of the world\b"
)
_RANKS = re.compile(r"\branks? (\d+(?: and \d+)*)")
_WHOLE = re.compile(r"""world "\w+"|(?<=join )'\w+'|\b(?:the|this|a) (?:world|communicator)\b""")
_USERS_EXCEPTION = re.compile(
    r"((?<= raised ).*|(?<= by )[A-Z].*?(?= while waiting|, so this communicator))", re.DOTALL
)


def reworded(error: BaseException, whole: str, name_of: Callable[[int], str]) -> str:
    """The text of the error, without the name of the call.

    `whole` is what the user holds, such as "the pipe", and `name_of` names a rank.
    """
    if not isinstance(error, Error | MemoryError):
        return describe(error)

    def restated(text: str) -> str:
        text = _WHOLE.sub(whole, _OMITTED.sub("", text)).replace("on rank ", "in rank ")
        text = _RANKS.sub(
            lambda m: " and ".join(name_of(int(n)) for n in m[1].split(" and ")), text
        )
        return re.sub(r"\brank\b", "member", text).replace("a collective", "a call")

    parts = _USERS_EXCEPTION.split(str(error))  # The odd ones are quotations, and stay as they are.
    return "".join(part if n % 2 else restated(part) for n, part in enumerate(parts))
