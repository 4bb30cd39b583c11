"""The library's errors that the tests on Ray cannot bring about, restated for a pipe."""

import pytest

from troupe import Error
from troupe.ray._wording import reworded


@pytest.mark.parametrize(
    ("text", "due"),
    [
        (
            'recv on world "pipe": rank 2 (pid 7 on b) does not answer a (timed out) at 10.0.0.2:1 '
            "within TROUPE_SILENCE_LIMIT, which is 30 s; shrink the communicator, or close this "
            "world and form a new one",
            "producer 2 (pid 7 on b) does not answer a (timed out) at 10.0.0.2:1 within "
            "TROUPE_SILENCE_LIMIT, which is 30 s",
        ),
        (
            'isend on world "pipe": cannot reach rank 1 of the world: refused',
            "cannot reach producer 1: refused",
        ),
        ('recv on world "pipe": rank 0 has closed the world', "producer 0 has closed the pipe"),
        (
            'barrier on world "pipe": rank 0 was interrupted in barrier by KeyError: rank 9 while '
            "waiting for rank 1 and 3, so this communicator has failed",
            "producer 0 was interrupted by KeyError: rank 9 while waiting for producer 1 and "
            "producer 3",
        ),
    ],
)
def test_errors_are_restated(text, due):
    assert reworded(Error(text), "the pipe", "producer {}".format) == due
