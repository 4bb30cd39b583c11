"""Each example checks its own result."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[3] / "mpi-examples/ray"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("recommender", "51200 ratings"),
        ("two_meshes", "as in one process"),
        ("survivor", "correct"),
    ],
)
def test_example(name, words):
    command = [sys.executable, EXAMPLES / f"{name}.py"]
    assert words in subprocess.check_output(command, text=True, timeout=140)
