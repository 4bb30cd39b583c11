"""The MPI libraries that are compared, and how each is built against and launched."""

import os
import subprocess
import sys
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

import conda_forge

ROOT = Path(__file__).resolve().parent.parent
FIRST_CPU, SECOND_CPU = (sorted(os.sched_getaffinity(0)) * 2)[:2]
LONGEST_RUN_SECONDS = 120
ON_HOST = "/run/hosts/bin/on-host"
UCX_SEGMENT = "256K"  # As Troupe sets it.
# A shell's own choice of network would handicap the libraries that use UCX, or fail on test hosts.
NOT_INHERITED = ("UCX_TLS", "UCX_NET_DEVICES")
# Without this, UCX spends 0.4 s patching mmap as it loads.
QUICK_START = {"UCX_MEM_MMAP_HOOK_MODE": "reloc"}
OPEN_MPI_YIELDING = "--oversubscribe --bind-to none --mca mpi_yield_when_idle 1"
# MPICH's settings that speak of yielding do nothing here. These make it nap.
MPICH_YIELDING = {
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
    "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "1",
}
ON_TWO_CPUS = ("taskset", "-c", f"{FIRST_CPU},{SECOND_CPU}")
RANKS_PER_HOST = 4  # In the cluster of test hosts.


@dataclass(frozen=True)
class Library:
    name: str  # Up to any comma, it is part of the library's version string.
    prefix: Path
    headers: Path
    link_name: str
    launcher_options: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    around_launcher: tuple[str, ...] = ()
    around_rank: tuple[str, ...] = ()

    def compile(self, sources: list[Path], program: Path) -> None:
        """Does nothing if the program is up to date, and records this library's folder."""
        libraries = self.prefix / "lib"
        inputs = [*sources, *sources[0].parent.rglob("*.h"), self.headers / "mpi.h"]
        changed = max(path.stat().st_mtime for path in inputs)
        is_recent = program.exists() and program.stat().st_mtime > changed
        if is_recent and bytes(libraries) in program.read_bytes():
            return
        link = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", f"-l{self.link_name}"]
        compiler = ["cc", "-O3", "-march=native", f"-I{self.headers}"]
        subprocess.run([*compiler, *map(str, sources), "-o", str(program), *link], check=True)

    def run(self, ranks: int, command: list[str]) -> str:
        tools = self.prefix / "bin"
        launch = [str(tools / "mpiexec"), *self.launcher_options.split(), "-n", str(ranks)]
        inherited = {name: value for name, value in os.environ.items() if name not in NOT_INHERITED}
        with subprocess.Popen(
            [*self.around_launcher, *launch, *self.around_rank, *command],
            env={**inherited, "PATH": f"{tools}:{os.environ['PATH']}", **self.environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        ) as launcher:
            # Popen's own time-out polls, which would add to the time of a short run.
            alarm = threading.Timer(LONGEST_RUN_SECONDS, launcher.terminate)
            alarm.start()
            try:
                output, _ = launcher.communicate()
            finally:
                alarm.cancel()
        if launcher.returncode != 0:
            sys.exit(f"{self.name} ended with status {launcher.returncode}.\n{output}")
        return output


def core_count() -> int:
    """Of those that this process may use. The threads of a core count once."""
    folders = (Path(f"/sys/devices/system/cpu/cpu{cpu}") for cpu in os.sched_getaffinity(0))
    return len({(each / "topology/thread_siblings_list").read_text() for each in folders})


def troupe(prefix: Path) -> Library:
    return Library("Troupe", prefix, prefix / "include", "mpi_abi", "", {"TROUPE_SSH": ON_HOST})


def open_mpi(options: str, **settings: str) -> Library:
    prefix = conda_forge.install("openmpi=5")
    options = f"--allow-run-as-root {options}"
    return Library("Open MPI", prefix, prefix / "include", "mpi", options, QUICK_START | settings)


def mpich(options: str, **settings: str) -> Library:
    prefix = conda_forge.install("mpich=5")
    return Library("MPICH", prefix, prefix / "include", "mpi", options, QUICK_START | settings)


def intel(options: str, **settings: str) -> Library:
    # Intel's package has no header, and shares MPICH's ABI.
    prefix, headers = conda_forge.install("impi_rt"), mpich("").headers
    settings = {"I_MPI_FABRICS": "shm", "FI_PROVIDER_PATH": str(prefix / "lib")} | settings
    return Library("Intel", prefix, headers, "mpi", options, settings)


# Each of these gives Troupe with its defaults, and then the peers at their best for the place.


def on_own_cores(own: Library, with_peers: bool) -> list[Library]:
    """Peers are bound, and poll only shared memory."""
    if not with_peers:
        return [own]
    return [
        own,
        open_mpi("--bind-to core --mca pml ob1 --mca btl self,sm --mca osc ^ucx"),
        mpich("-hosts localhost -bind-to core", UCX_TLS="self,sm"),
        intel("-hosts localhost", I_MPI_PIN_DOMAIN="core"),
    ]


def on_two_cores(own: Library, with_peers: bool) -> list[Library]:
    """Peers are unbound, and give way while they wait."""
    libraries = [own]
    if with_peers:
        libraries += [
            open_mpi(f"{OPEN_MPI_YIELDING} --mca pml ob1 --mca btl self,sm"),
            mpich("-hosts localhost", UCX_TLS="self,sm", **MPICH_YIELDING),
            intel("-hosts localhost", I_MPI_PIN="0", I_MPI_WAIT_MODE="1"),
        ]
    return [replace(each, around_launcher=ON_TWO_CPUS) for each in libraries]


def for_spawning(own: Library, with_peers: bool) -> list[Library]:
    """As on two cores. The peers join their jobs over TCP, which is kept to loopback."""
    libraries = [own]
    if with_peers:
        ofi = {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
        over_loopback = "--mca pml ob1 --mca btl self,sm,tcp --mca btl_tcp_if_include lo"
        libraries += [
            open_mpi(f"{OPEN_MPI_YIELDING} {over_loopback}"),
            mpich("-hosts localhost", MPIR_CVAR_CH4_NETMOD="ofi", **ofi, **MPICH_YIELDING),
            intel(
                "-hosts localhost",
                I_MPI_PIN="0",
                I_MPI_WAIT_MODE="1",
                I_MPI_FABRICS="shm:ofi",
                I_MPI_SPAWN="1",
                **ofi,
            ),
        ]
    return [replace(each, around_launcher=ON_TWO_CPUS) for each in libraries]


def over_tcp(own: Library, with_peers: bool, host_count: int, ranks_per_host: int) -> list[Library]:
    """Open MPI and MPICH have two ways each to use TCP, and the better one depends on the size.

    With several ranks on a host the cores are shared, so peers give way while they wait.
    """
    names = [f"host{number}" for number in range(1, host_count + 1)]
    hosts = "-host " + ",".join(f"{name}:{ranks_per_host}" for name in names)
    own = replace(own, launcher_options=hosts)
    if not with_peers:
        return [own]
    is_crowded = ranks_per_host > 1
    remote = f"{hosts} --prtemca plm_ssh_agent {ON_HOST} -x UCX_MEM_MMAP_HOOK_MODE "
    remote += OPEN_MPI_YIELDING if is_crowded else "--bind-to none"
    mpich_settings = MPICH_YIELDING if is_crowded else {}
    over_ucx = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
    over_ucx += f" -x UCX_TCP_RX_SEG_SIZE={UCX_SEGMENT}"
    hydra = f"{hosts} -launcher ssh -launcher-exec {ON_HOST}"
    ofi = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp"}
    ucx = {"UCX_TLS": "self,tcp", "UCX_TCP_RX_SEG_SIZE": UCX_SEGMENT}
    return [
        own,
        open_mpi(f"{remote} --mca pml ob1 --mca btl self,sm,tcp"),
        replace(open_mpi(f"{remote} {over_ucx}"), name="Open MPI, UCX"),
        replace(mpich(hydra, **ofi, **mpich_settings), name="MPICH, OFI"),
        # On shared cores this one is several times slower than the rest, and would only cost time.
        *([] if is_crowded else [replace(mpich(hydra, **ucx), name="MPICH, UCX")]),
        intel(
            f"-hosts {','.join(names)} -ppn {ranks_per_host}"
            f" -bootstrap ssh -bootstrap-exec {ON_HOST}",
            I_MPI_FABRICS="shm:ofi",
            FI_PROVIDER="tcp",
            I_MPI_PIN="0",
            I_MPI_WAIT_MODE=str(int(is_crowded)),
        ),
    ]


def on_two_hosts(own: Library, with_peers: bool) -> list[Library]:
    """Over TCP, with a rank on each host and a core for each rank."""
    # The hosts share their cores, so every launcher would bind both ranks to the first.
    choose = f"[ $(uname -n) = host1 ] && cpu={FIRST_CPU} || cpu={SECOND_CPU}"
    return [
        replace(
            each,
            around_launcher=(str(ROOT / "tests/rigs/hosts"), "2", "--"),
            around_rank=("sh", "-c", f'{choose}; exec taskset -c $cpu "$0" "$@"'),
        )
        for each in over_tcp(own, with_peers, 2, 1)
    ]


def on_four_hosts(own: Library, with_peers: bool) -> list[Library]:
    """Over TCP, and shared memory within a host. All share two cores."""
    around = (*ON_TWO_CPUS, str(ROOT / "tests/rigs/hosts"), "4", "--")
    return [
        replace(each, around_launcher=around)
        for each in over_tcp(own, with_peers, 4, RANKS_PER_HOST)
    ]
