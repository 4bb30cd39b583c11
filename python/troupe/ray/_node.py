"""What runs on the cluster for a job: on each node, one actor with the launcher's agent."""

import contextlib
import errno
import os
import socket
import subprocess
import tempfile

import ray

from troupe._installation import PREFIX
from troupe.ray._memory_files import create_memory_file
from troupe.ray._program import Program

# Under Ray's limit for values that travel in the call itself, and not through the object store.
CHUNK_BYTES = 96 << 10
MOST_COMPLAINT_BYTES = 4096
MFD_EXEC = 0x10


def _executable_memory_file() -> int:
    try:
        try:
            return create_memory_file(b"troupe-program", MFD_EXEC)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
        return create_memory_file(b"troupe-program")  # Before Linux 6.3, all can run.
    except OSError as error:
        raise OSError(error.errno, f"cannot keep the program in memory: {error.strerror}") from None


class Node:
    """The actor that runs one node's agent. If it dies, the agent kills the ranks."""

    def __init__(self) -> None:
        self._channel, other_end = socket.socketpair()
        self._channel.setblocking(True)
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the actor)
        with other_end:
            self._agent = subprocess.Popen(
                [PREFIX / "bin" / "mpirun", "--agent"],
                stdin=other_end.fileno(),
                stdout=other_end.fileno(),
                stderr=self._complaints,
                # Ray may kill a worker's whole process group, leaving nobody to clean up.
                start_new_session=True,
            )

    def has(self, programs: dict[Program, str]) -> list[bool]:
        return [program.is_here(digest) for program, digest in programs.items()]

    def keep(self, content: bytes) -> str:
        """Returns a path at which the content can be run. No file is made, so none is left."""
        descriptor = _executable_memory_file()
        with open(descriptor, "wb", closefd=False) as file:
            file.write(content)
        return f"/proc/{os.getpid()}/fd/{descriptor}"

    def read(self) -> bytes:
        """Waits for the agent to say something. Empty once it has finished."""
        with contextlib.suppress(ConnectionError):
            if chunk := self._channel.recv(CHUNK_BYTES):
                return chunk
        if self._agent.wait() != 0:
            self._complaints.seek(0)
            complaints = self._complaints.read(MOST_COMPLAINT_BYTES).decode(errors="replace")
            raise ChildProcessError(f"the launcher's agent died\n{complaints}".strip())
        return b""

    def write(self, chunk: bytes) -> None:
        """An empty chunk ends the stream. If the agent has gone, `read` says so."""
        with contextlib.suppress(OSError):
            if chunk:
                self._channel.sendall(chunk)
            else:
                self._channel.shutdown(socket.SHUT_WR)


def own_gpus() -> str:
    """As a task: the GPUs that Ray has given it, as CUDA_VISIBLE_DEVICES lists them."""
    return ",".join(ray.get_runtime_context().get_accelerator_ids()["GPU"])
