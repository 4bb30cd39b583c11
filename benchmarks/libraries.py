"""The MPI libraries that are compared, and how each is built against and launched."""

import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import conda_forge

ROOT = Path(__file__).resolve().parent.parent


@dataclass
class Library:
    name: str
    prefix: Path
    headers: Path
    link_name: str
    launcher_options: str = ""
    environment: dict[str, str] = field(default_factory=dict)

    def compile(self, source: Path, program: Path) -> None:
        libraries = self.prefix / "lib"
        link = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", f"-l{self.link_name}"]
        command = ["cc", "-O2", f"-I{self.headers}", str(source), "-o", str(program), *link]
        subprocess.run(command, check=True)

    def run(self, ranks: int, command: list[str]) -> str:
        tools = self.prefix / "bin"
        launch = [str(tools / "mpiexec"), *self.launcher_options.split(), "-n", str(ranks)]
        return subprocess.run(
            [*launch, *command],
            env={**os.environ, "PATH": f"{tools}:{os.environ['PATH']}", **self.environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
            timeout=600,
        ).stdout


def troupe() -> Library:
    return Library("Troupe", ROOT / "build", ROOT / "build/include", "mpi_abi")


def all_libraries() -> list[Library]:
    """Troupe with its defaults, then the peers: bound to cores, and polling only shared memory."""
    open_mpi = conda_forge.install("openmpi=5")
    mpich = conda_forge.install("mpich=5")
    intel = conda_forge.install("impi_rt")
    return [
        troupe(),
        Library(
            "Open MPI",
            open_mpi,
            open_mpi / "include",
            "mpi",
            "--allow-run-as-root --bind-to core --mca pml ob1 --mca btl self,sm",
            {"UCX_MEM_MMAP_HOOK_MODE": "reloc"},
        ),
        Library(
            "MPICH",
            mpich,
            mpich / "include",
            "mpi",
            "-hosts localhost -bind-to core",
            {"UCX_MEM_MMAP_HOOK_MODE": "reloc", "UCX_TLS": "self,sm"},
        ),
        # Intel's package has no header, and shares MPICH's ABI.
        Library(
            "Intel",
            intel,
            mpich / "include",
            "mpi",
            "-hosts localhost",
            {"I_MPI_FABRICS": "shm", "I_MPI_PIN_DOMAIN": "core"},
        ),
    ]
