"""Putting the communicator's errors in PyTorch's words: process groups, tensors and its calls."""

import re

from troupe._errors import Error

REWORDED = (Error, TypeError, ValueError, NotImplementedError)

_CALLS = {
    "allgather": "all_gather",
    "allreduce": "all_reduce",
    "alltoall": "all_to_all",
    "bcast": "broadcast",
} | {same: same for same in ("barrier", "gather", "reduce", "reduce_scatter", "scatter")}
_OPS = {"prod": "PRODUCT", "and": "BAND", "or": "BOR", "xor": "BXOR"}

_OWN_CALL = re.compile(rf"i?({'|'.join(_CALLS)}|send|recv)(: i?\1)?(?=: | on world )")
_QUOTATION = "because its call raised"  # Another rank's exception follows, which stays as it is.
_PHRASES: list[tuple[str, str]] = [
    (r'world "([^"]*)"', r"\1"),
    (r"shrink the communicator, or close this world", "call shrink_group, or destroy the group"),
    (r"has closed the world", "has destroyed the process group"),
    (r"the world has been closed", "the process group has been destroyed"),
    (r"\b(the|this) (world|communicator)\b", r"\1 process group"),
    (r"timed out .* has failed", r"\g<0>; give it a longer timeout if ranks can be this late"),
    # Tensors travel flat, so their shapes say only how many elements they have.
    (r"array of shape \((\d+),\)", r"tensor of \1 elements"),
    (r"array of shape \(\)", "tensor of 1 element"),
    (r"arrays of shape \(any,\) in a list", "tensors"),
    (r"\barray(s?)\b", r"tensor\1"),
    (r"\bout\[(\d+)\] is", r"the output for rank \1 is"),
    (r"\bout is\b", "the output is"),
    (r"\bdest is\b", "dst is"),
    (r"; leave out= off, or pass", "; pass"),
    (r" with concat=True", ""),
]


def reword(error: BaseException, call: str) -> None:
    """Changes its text in place, so that its type, attributes and traceback stay."""
    text, quotation, quoted = str(error).partition(_QUOTATION)
    own_call = _OWN_CALL.match(text)
    text = text[own_call.end() :] if own_call else f": {text}"
    for pattern, replacement in _PHRASES:
        text = re.sub(pattern, replacement, text)
    text = re.sub(rf"\bi?({'|'.join(_CALLS)})\b", lambda found: _CALLS[found[1]], text)
    text = re.sub(
        r'op[= ]"(\w+)"', lambda found: f"ReduceOp.{_OPS.get(found[1], found[1].upper())}", text
    )
    error.args = (call + text + quotation + quoted,)
