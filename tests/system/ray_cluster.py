"""Private Ray clusters, which reach nothing outside this machine.

A cluster takes seconds to start, so share one. A driver joins it with a plain `ray.init()`:

    with one_node(build) as cluster:
        cluster.python("import ray; ray.init(); print(ray.cluster_resources())")
        cluster.run(sys.executable, "-m", "module")
"""

import contextlib
import select
import site
import subprocess
import sys
import tempfile
import textwrap
import uuid
from pathlib import Path

import rigs
import shell

TIME_TO_START = 120
TIME_TO_STOP = 30


def quiet_settings(home):
    """Keeps Ray and torch from looking up or contacting any outside address."""
    # Without this file Ray asks the clouds' metadata servers where it is running.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": home,
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_TMPDIR": home,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "off",
        # On Linux too: otherwise Ray finds its own address by aiming a socket at a public one.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "GLOO_SOCKET_IFNAME": "lo",
        "RES_OPTIONS": "attempts:0",
        "RAY_worker_niceness": "0",  # Otherwise the tests that run beside it starve its workers.
    }


class Cluster:
    """Runs drivers on the first node. `env` and the other options are those of shell.run."""

    def __init__(self, build, home, rig=None):
        self.rig = rig  # The test hosts, if it is on them.
        self.entry = []
        self.marker = str(uuid.uuid4())
        self.settings = quiet_settings(home) | {
            "PYTHONPATH": f"{Path(build).resolve() / 'python'}:{shell.HERE}",
            "TROUPE_PYTHON": sys.executable,
            "RAY_DEDUP_LOGS": "0",
            "TEST_CLUSTER": self.marker,
        }

    def command(self, words, cwd):
        if self.rig:
            return self.rig.command(words, cwd)
        return [*self.entry, "env", f"--chdir={cwd}", *words]

    def run(self, *words, cwd="/", env=None, **options):
        return shell.run(*self.command(words, cwd), env=self.settings | (env or {}), **options)

    def start(self, *words, cwd="/", env=None, **options):
        return shell.start(*self.command(words, cwd), env=self.settings | (env or {}), **options)

    def python(self, source, *arguments, **options):
        return self.run(sys.executable, "-c", textwrap.dedent(source), *arguments, **options)

    def processes(self):
        """The id and name of each process of the nodes and the drivers."""
        return shell.processes_with(self.marker)

    @contextlib.contextmanager
    def node(self, entry, *arguments):
        """Runs ray_node.py behind the words of `entry`, and yields its process."""
        with subprocess.Popen(
            list(map(str, [*entry, sys.executable, shell.HERE / "ray_node.py", *arguments])),
            env=shell.environment_with(self.settings),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                has_spoken = select.select([process.stdout], [], [], TIME_TO_START)[0]
                address = process.stdout.readline().strip() if has_spoken else ""
                assert address, "Ray did not start"
                self.settings["RAY_ADDRESS"] = address
                yield process
            finally:
                process.stdin.close()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(TIME_TO_STOP)
                process.kill()

    def node_on(self, number, cpus, gpus=0):
        """A context manager that adds a node to a running cluster, on that test host."""
        folder = f"/run/hosts/host{number}"
        keeper = self.rig.run("cat", f"{folder}/pid").stdout.strip()
        # Unlike on-host, this keeps the environment.
        host = ["nsenter", "--target", keeper, "--net", "--uts", "--ipc", "--mount"]
        entry = self.rig.command([*host, "env", f"TMPDIR={folder}/tmp"], "/")
        return self.node(entry, f"10.77.0.{number}", cpus, gpus, self.settings["RAY_ADDRESS"])


def only_loopback():
    """Words that run a command with no network but loopback; none where that is not allowed."""
    words = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    return words if shell.succeeds(*words, "true") else []


def short_folder():
    # Ray puts Unix sockets in it, whose paths have 107 bytes at most.
    return tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True)


@contextlib.contextmanager
def one_node(build, cpus=4, gpus=0, object_store_gib=1):
    """The CPUs and GPUs are only Ray's accounts: the machine need not have them."""
    with short_folder() as home:
        cluster = Cluster(build, Path(home))
        cluster.settings["TEST_OBJECT_STORE_GIB"] = object_store_gib
        isolation = only_loopback()
        with cluster.node(isolation, "127.0.0.1", cpus, gpus) as process:
            if isolation:
                cluster.entry = ["nsenter", f"--net=/proc/{process.pid}/ns/net"]
            yield cluster


@contextlib.contextmanager
def two_nodes(build, cpus=4, gpus=0, spare_hosts=0, settings=None):
    """On host1 (10.77.0.1) and host2, each with that many. Skips the test without root.

    The hosts share files, but what is under /dev/shm on one is not on the other.
    """
    with short_folder() as home, rigs.rig("hosts", 2 + spare_hosts) as rig:
        cluster = Cluster(build, Path(home), rig)
        cluster.settings |= {"GLOO_SOCKET_IFNAME": "eth0"} | (settings or {})
        head = cluster.node(rig.command([], "/"), "10.77.0.1", cpus, gpus)
        with head, cluster.node_on(2, cpus, gpus):
            yield cluster
