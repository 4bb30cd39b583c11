"""Test hosts that last for a whole test, made by the scripts in tests/rigs."""

import contextlib
import os
import select
import subprocess
import uuid
from pathlib import Path

import pytest

import shell

RIGS = shell.ROOT / "tests/rigs"
TIME_TO_START = 600  # A rig may first have to install packages.


def has_root():
    probe = ["unshare", "--net", "--mount", "--pid", "--fork", "true"]
    return os.geteuid() == 0 and shell.succeeds(*probe)


def require_root():
    if not has_root():
        pytest.skip("test hosts need root, and the right to make namespaces")


def with_dev_shm_at(folder):
    """Words that run a command whose /dev/shm is that folder, apart from other tests' files."""
    script = 'mount --bind "$0" /dev/shm && exec "$@"'
    return ["unshare", "--mount", "--map-root-user", "sh", "-c", script, folder]


class Rig:
    """Runs commands on host1."""

    def __init__(self, keeper):
        self.entry = ["nsenter", "--target", keeper, "--net", "--uts", "--ipc", "--mount", "--pid"]
        self.namespace = os.readlink(f"/proc/{keeper}/ns/pid")
        self.residents = self.processes()

    def command(self, words, cwd):
        settings = [f"PATH=/run/hosts/bin:{os.environ['PATH']}", "TMPDIR=/run/hosts/host1/tmp"]
        return [*self.entry, f"--wdns={cwd}", "env", *settings, *words]

    def run(self, *words, cwd="/", env=None, **options):
        env = {"TROUPE_SSH": "on-host"} | (env or {})
        return shell.run(*self.command(words, cwd), env=env, **options)

    def start(self, *words, cwd="/", env=None):
        return shell.start(*self.command(words, cwd), env={"TROUPE_SSH": "on-host"} | (env or {}))

    def processes(self):
        """The name of each live process, by its id outside the rig."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if os.readlink(folder / "ns/pid") == self.namespace and (folder / "exe").exists():
                    found[int(folder.name)] = (folder / "comm").read_text().strip()
        return found

    def newcomers(self):
        return {id: name for id, name in self.processes().items() if id not in self.residents}

    def find(self, name, host):
        return min(
            id
            for id, found in self.newcomers().items()
            if found == name
            and shell.run("nsenter", "-t", id, "-u", "hostname").stdout == host + "\n"
        )


@contextlib.contextmanager
def rig(script, *arguments):
    require_root()
    marker = str(uuid.uuid4())
    with subprocess.Popen(
        [RIGS / script, *map(str, arguments), "--", "cat"],
        env=shell.environment_with({"RIG": marker}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as process:
        process.stdin.write(b"up\n")
        if not select.select([process.stdout], [], [], TIME_TO_START)[0]:
            process.terminate()
            pytest.fail(f"tests/rigs/{script} did not start within {TIME_TO_START} s")
        assert process.stdout.readline() == b"up\n"
        (keeper,) = (id for id, name in shell.processes_with(marker).items() if name == "cat")
        yield Rig(keeper)


def host_numbers(output):
    """A digit for each rank's host, from the output of the scenario `where`."""
    rows = sorted((line.split() for line in output.splitlines()), key=lambda row: int(row[0]))
    names = [row[1] for row in rows]
    assert [int(row[3]) for row in rows] == [names.count(name) for name in names], output
    return "".join(name.removeprefix("host") for name in names)


def bare_root(folder, release, *packages):
    """Installs the least of that release of Debian in the folder, and returns the folder."""
    require_root()
    options = ["--variant=minbase", *(f"--include={package}" for package in packages)]
    shell.run("unshare", "--mount", "debootstrap", *options, release, folder, timeout=900)
    return folder


def in_root(root, *command, opt="opt", **options):
    """Runs a command there, with only loopback. `opt` is a folder to show at /opt."""
    enter = """ip link set lo up && mount -t proc proc proc && mount --rbind /dev dev &&
               mount --rbind /sys sys && mount --bind "$0" opt &&
               exec chroot . env -i PATH=/usr/bin:/bin "$@" """
    words = ["unshare", "--mount", "--net", "sh", "-c", enter, opt, *command]
    return shell.run(*words, cwd=root, **options)
