"""Running an MPI program from a Ray driver, which acts as mpirun's broker."""

import codecs
import contextlib
import os
import selectors
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from troupe._installation import PREFIX
from troupe.ray._broker import provide_nodes, serve_jobs
from troupe.ray._control import Control, JobResult, JobSocket
from troupe.ray._placement import Placement, check_request, checked_variables
from troupe.ray._reservations import Reservations

Word = str | os.PathLike[str]


class JobError(RuntimeError):
    """An MPI program that `run` started has failed.

    Attributes:
        reason: What went wrong, in words.
        status: What `mpirun` would exit with.
        rank: The first rank to fail, or None if no rank was at fault, as with a missing program.
        output: Up to the last 4 KiB of that rank's standard output and error.
    """

    __module__ = "troupe.ray"

    def __init__(self, reason: str, status: int, rank: int | None = None, output: str = "") -> None:
        super().__init__(f"{reason}. Its last output:\n{output.rstrip()}" if output else reason)
        self.reason = reason
        self.status = status
        self.rank = rank
        self.output = output

    def __reduce__(self) -> tuple[Any, ...]:
        return JobError, (self.reason, self.status, self.rank, self.output)


def run_command(
    command: Sequence[Word],
    ranks: int,
    *,
    cpus_per_rank: float = 1,
    gpus_per_rank: int = 0,
    placement: Placement = "pack",
    env: Mapping[str, str] | None = None,
    wait: float | None = None,
    mpirun_options: Sequence[Word] = (),
) -> None:
    """Runs an MPI program on the Ray cluster, and streams its output to sys.stdout and sys.stderr.

    `command` is the program and its arguments, which no shell sees. `env` adds to the ranks'
    environment. `wait` is how many seconds the cluster has to free up or grow. Raises
    ResourceError if it cannot supply the ranks, and JobError if the job fails.
    """
    check_request(ranks, cpus_per_rank, gpus_per_rank, placement, wait)
    words = _check_words("command", command, '["./app", "argument"]')
    if not words or not words[0]:
        raise ValueError(f"troupe.ray.run: command is {command!r}, but must begin with a program")
    options = ["-n", str(ranks), "--cpus-per-rank", str(float(cpus_per_rank))]
    options += ["--placement", placement]
    options += ["--gpus-per-rank", str(gpus_per_rank)] if gpus_per_rank else []
    options += ["--wait", str(float(wait))] if wait is not None else []
    environment = dict(os.environ)
    for name, value in checked_variables(env).items():
        # Anyone can read a command line, so a value goes there only if mpirun itself would obey it.
        if name.startswith("LD_"):
            options += ["-x", f"{name}={value}"]
        else:
            options += ["-x", name]
            environment[name] = value
    options += _check_words("mpirun_options", mpirun_options, '["--abi", "mpich"]')

    with _start_head([*options, "--", *words], environment) as (head, control):
        job = control.receive()
        if not isinstance(job, JobSocket) or (request := job.receive_request()) is None:
            complaint = head.communicate()[1].decode(errors="replace").strip()
            raise ValueError(f"troupe.ray.run: {complaint.removeprefix('troupe: ')}")
        # The first job is served here, so that the caller gets its exceptions.
        reservations = Reservations()
        with (
            contextlib.closing(job),
            provide_nodes(job, request, reservations),
            ThreadPoolExecutor(1) as pool,
        ):
            result = pool.submit(serve_jobs, control, reservations)
            _wait_for_exit(head)
        if head.returncode != 0:
            raise _failure(head.returncode, result.result())


def _check_words(name: str, words: Sequence[Word], example: str) -> list[str]:
    if isinstance(words, str | bytes) or not isinstance(words, Sequence):
        raise TypeError(f"troupe.ray.run: {name} is {words!r}, but must be a list, as in {example}")
    for word in words:
        if not isinstance(word, str | os.PathLike):
            raise TypeError(
                f"troupe.ray.run: {name} has {word!r} in it, but takes only strings and paths"
            )
        if "\0" in os.fsdecode(word):
            raise ValueError(f"troupe.ray.run: {name} has {word!r} in it, but can hold no NUL")
    return [os.fsdecode(word) for word in words]


@contextlib.contextmanager
def _start_head(
    arguments: list[str], environment: dict[str, str]
) -> Iterator[tuple["subprocess.Popen[bytes]", Control]]:
    own_end, head_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with own_end:
        with head_end:
            head_end.setblocking(True)
            number = head_end.fileno()
            head = subprocess.Popen(
                [PREFIX / "bin" / "mpirun", "--ray", f"--ray-broker={number}", *arguments],
                env=environment,
                pass_fds=[number],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C comes through us, and so only once.
            )
        with head:
            try:
                yield head, Control(own_end)
            finally:
                head.kill()


def _wait_for_exit(head: "subprocess.Popen[bytes]") -> None:
    try:
        _copy_output(head)
    except KeyboardInterrupt:
        head.send_signal(signal.SIGINT)
        _copy_output(head)
        raise
    finally:
        head.kill()  # If it is still there, the agents must see their channels close.


def _copy_output(head: "subprocess.Popen[bytes]") -> None:
    """Returns when the head has exited. A notebook's streams take only text."""
    with selectors.DefaultSelector() as selector:
        for pipe, stream in ((head.stdout, sys.stdout), (head.stderr, sys.stderr)):
            assert pipe is not None
            decoder = codecs.getincrementaldecoder("utf-8")(errors="backslashreplace")
            selector.register(pipe, selectors.EVENT_READ, (stream, decoder))
        while selector.get_map():
            for key, _ in selector.select():
                stream, decoder = key.data
                chunk = os.read(key.fd, 1 << 16)
                print(decoder.decode(chunk, final=not chunk), end="", file=stream, flush=True)
                if not chunk:
                    selector.unregister(key.fileobj)
    head.wait()


def _failure(returncode: int, result: JobResult | None) -> JobError:
    status = returncode if returncode > 0 else 128 - returncode
    if result is None or not result.reason:
        return JobError(f"mpirun ended with status {status}", status)
    return JobError(result.reason, status, result.rank, result.output)
