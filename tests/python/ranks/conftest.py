"""Every rank runs every test here, in step. tests/system/test_python.py launches them."""

import pytest

import troupe


@pytest.fixture
def comm():
    """A communicator of its own, which the test may break."""
    yield troupe.world().split(0)
    troupe.world().barrier()
