"""A port scanner visits every socket that a job of ours listens on, all on loopback."""

import os
import random
import socket
import struct
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

import conda_forge
from shell import OVER_TCP, OVER_UCX, processes_with, start

UCX_GREETING = struct.pack("Q", 0xCAFEBABE12345678)
NONSENSE = [
    b"",
    b"GET / HTTP/1.0\r\n\r\n",
    random.Random(1).randbytes(4096),
    bytes(64),
    struct.pack("4i", 0, 0, 100, 0),  # To PMIx, the start of a handshake.
    UCX_GREETING + random.Random(2).randbytes(4096),
    UCX_GREETING + bytes(64),
    # UCX's own request to connect, from 127.0.0.1, and then a message of an impossible length.
    UCX_GREETING
    + struct.pack("<BIIBQH2s4s8x", 32, 29, 1, 0, 0, socket.AF_INET, b"\0\1", b"\x7f\0\0\1")
    + b"\xff" * 64,
]


def listeners_of(process):
    """The family and address of each."""
    held = set()
    for entry in Path(f"/proc/{process}/fd").iterdir():
        with suppress(FileNotFoundError):
            held.add(os.readlink(entry))
    for row in map(str.split, Path("/proc/net/tcp").read_text().splitlines()[1:]):
        if row[3] == "0A" and f"socket:[{row[9]}]" in held:
            assert row[1].startswith("0100007F:")
            yield socket.AF_INET, ("127.0.0.1", int(row[1][9:], 16))
    for row in map(str.split, Path("/proc/net/unix").read_text().splitlines()[1:]):
        if row[3] == "00010000" and f"socket:[{row[6]}]" in held:
            yield socket.AF_UNIX, "\0" + row[7][1:]


@pytest.mark.parametrize("way", ["shared memory", "TCP", "the system's UCX", "UCX 1.22"])
def test_a_scan_harms_nothing(mpirun, compiled, way):
    transport = dict({"shared memory": {}, "TCP": OVER_TCP}.get(way, OVER_UCX))
    if way == "UCX 1.22":
        transport["LD_LIBRARY_PATH"] = conda_forge.install("ucx=1.22") / "lib"
    marker = uuid.uuid4().hex
    # The ranks have fewer descriptors than there are silent callers.
    command = [mpirun, "-n", 2, "prlimit", "--nofile=64", compiled("tests/system/paused.c")]
    with start(*command, env=transport | {"MARKER": marker}) as job, ExitStack() as callers:
        assert job.stdout.readline() == "waiting\n"
        listeners = [found for process in processes_with(marker) for found in listeners_of(process)]
        assert len(listeners) == 7  # The agent's three, and each rank's transport and detector.
        unfinished = [UCX_GREETING[:3]] * 100 if transport else []
        for family, address in listeners:
            for words in [b""] * 100 + NONSENSE + unfinished:
                caller = callers.enter_context(socket.socket(family))
                caller.settimeout(10)
                caller.connect(address)
                with suppress(ConnectionError):
                    caller.sendall(words)
        output, errors = job.communicate("\n", timeout=30)
    assert (job.returncode, output) == (0, "2\n2\n"), errors
    assert errors.count("PMIx port: it is not from a rank of this job\n") == 1
    assert errors.count("shared memory: it is not from Troupe\n") == (0 if transport else 2)
    assert errors.count("failure detector: it is not from a member of this world\n") == 2
    for port in "TCP", "UCX":
        assert errors.count(f"{port} port: it is not from a member") == (2 if port in way else 0)
    assert errors.count("\n") == errors.count("troupe: refused a connection")
