"""Running commands, each with a time-out."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HERE = Path(__file__).resolve().parent
TIMEOUT = 60
PYTEST = [sys.executable, "-m", "pytest", "-x", "-p", "no:cacheprovider"]

# Settings that send every message between ranks over TCP, on the loopback interface.
OVER_TCP = {"TROUPE_NODE_SIZE": "1", "UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}
OVER_UCX = OVER_TCP | {"TROUPE_ALWAYS_UCX": "1"}


def environment_with(settings):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("TROUPE_", "UCX_", "LD_"))
    }
    return inherited | {name: str(value) for name, value in (settings or {}).items()}


def run(*command, env=None, status=0, timeout=TIMEOUT, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("text", True)
    result = subprocess.run(
        list(map(str, command)),
        env=environment_with(env),
        capture_output=True,
        timeout=timeout,
        **options,
    )
    assert result.returncode == status, (result.stderr, result.stdout[-10000:])
    return result


def succeeds(*command):
    """False too if there is no such program."""
    return subprocess.run(["env", *command], capture_output=True, timeout=TIMEOUT).returncode == 0


def start(*command, env=None, timeout=TIMEOUT, **options):
    return subprocess.Popen(
        ["timeout", "--foreground", "--signal=KILL", str(timeout), *map(str, command)],
        env=environment_with(env),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def processes_with(marker):
    """The id and name of each process that has `marker` in its environment."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if marker.encode() in (folder / "environ").read_bytes():
                found[int(folder.name)] = (folder / "comm").read_text().strip()
        except OSError:
            continue
    return found


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()
