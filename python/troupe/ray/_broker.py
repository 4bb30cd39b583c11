"""The broker of mpirun's jobs on Ray: it runs their agents on the nodes, and relays the channels.

`mpirun --ray` starts a broker. `troupe.ray.run` is one, and starts mpirun.
"""

import contextlib
import json
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.placement_group import PlacementGroup, placement_group_table
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from troupe.ray._cluster import CLUSTER_VARIABLE
from troupe.ray._control import Control, JobResult, JobSocket, Request
from troupe.ray._node import CHUNK_BYTES, Node, own_gpus
from troupe.ray._placement import room_in_cluster
from troupe.ray._program import Program, digest_of
from troupe.ray._reservations import LOST_NODE, Reservations

TIME_TO_CONNECT = 30
TIME_FOR_AGENTS_TO_EXIT = 2


class AgentRelay:
    """Relays bytes between one node's agent and the head, with a thread for each direction."""

    def __init__(self, name: str, actor: Any, job: JobSocket) -> None:
        self.name = name
        self.actor = actor
        self._job = job
        self._threads: list[threading.Thread] = []

    def open(self, copies: list[str], gpus: list[str]) -> None:
        own_end, head_end = socket.socketpair()
        own_end.setblocking(True)
        with head_end:
            self._job.send_node(self.name, copies, gpus, head_end)
        for copy, end in ((self._relay_to_head, own_end.dup()), (self._relay_to_agent, own_end)):
            self._threads.append(threading.Thread(target=copy, args=[end], daemon=True))
            self._threads[-1].start()

    def join(self, deadline: float) -> None:
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _relay_to_head(self, head: socket.socket) -> None:
        with head:
            try:
                while chunk := ray.get(self.actor.read.remote()):
                    with contextlib.suppress(ConnectionError):
                        head.sendall(chunk)
            except RayError as error:
                self._job.send_error(f"lost the Ray node {self.name}: {_explain(error)}")
            finally:
                head.shutdown(socket.SHUT_RDWR)

    def _relay_to_agent(self, head: socket.socket) -> None:
        with head, contextlib.suppress(RayError):  # The other thread reports it.
            with contextlib.suppress(ConnectionError):
                while chunk := head.recv(CHUNK_BYTES):
                    ray.get(self.actor.write.remote(chunk))
            ray.get(self.actor.write.remote(b""))


@contextlib.contextmanager
def provide_nodes(job: JobSocket, request: Request, reservations: Reservations) -> Iterator[None]:
    """Reserves the nodes and hands them to the head. On exit it frees all that the job held."""
    relays: list[AgentRelay] = []
    with reservations.hold(request, job.is_over) as held:
        group, nodes = held.group, held.nodes
        slots = [bundle for bundles in nodes.values() for bundle in bundles]
        room = room_in_cluster(request.cpus_per_rank, request.gpus_per_rank)
        job.send_grant(len(slots), room or len(slots))
        try:
            for name, bundles in nodes.items():
                actor = ray.remote(Node).options(
                    **_thread_options(request.cpus_per_rank, held.is_inherited),
                    max_concurrency=2,
                    scheduling_strategy=PlacementGroupSchedulingStrategy(group, bundles[0]),
                )
                relays.append(AgentRelay(name, actor.remote(), job))
            copies = _ship(request.programs, relays, group)
            gpus = _gpus_by_bundle(group, slots, request.gpus_per_rank)
            for relay in relays:
                relay.open(copies[relay], [gpus[bundle] for bundle in nodes[relay.name]])
            yield
        finally:
            _close(relays)


def _thread_options(cpus_per_rank: float, are_cpus_held: bool) -> dict[str, Any]:
    """With a rank's CPUs, the actor gets from Ray the OMP_NUM_THREADS that ranks need."""
    if not are_cpus_held:
        return {"num_cpus": cpus_per_rank}
    name = "OMP_NUM_THREADS"
    if cpus_per_rank < 2 or name in ray.get_runtime_context().runtime_env.env_vars():
        return {"num_cpus": 0}
    return {"num_cpus": 0, "runtime_env": {"env_vars": {name: str(int(cpus_per_rank))}}}


def _ship(
    programs: list[Program], relays: list[AgentRelay], group: PlacementGroup
) -> dict[AgentRelay, list[str]]:
    """Returns, for each node, the path of its copy of each program; empty where it needs none."""
    # A program that the driver lacks is left to the agents to find or report.
    found = {program: program.find() for program in programs}
    sources = {
        program: path for program, path in found.items() if path and os.access(path, os.R_OK)
    }
    digests = {program: digest_of(path) for program, path in sources.items()}
    answers = {relay: relay.actor.has.remote(digests) for relay in relays}
    contents = {}
    copies = {}
    for relay in relays:
        for program, is_there in zip(sources, _get_from(relay, answers[relay], group), strict=True):
            if is_there:
                continue
            if program not in contents:
                contents[program] = ray.put(sources[program].read_bytes())
            copies[relay, program] = relay.actor.keep.remote(contents[program])
    paths = {key: _get_from(key[0], copy, group) for key, copy in copies.items()}
    return {relay: [paths.get((relay, program), "") for program in programs] for relay in relays}


def _get(answer: Any, group: PlacementGroup) -> Any:
    # Work that has yet to start would wait for ever for a lost node to be replaced.
    while not ray.wait([answer], timeout=1)[0]:
        if placement_group_table(group)["state"] != "CREATED":
            raise RuntimeError(LOST_NODE)
    return ray.get(answer)


def _get_from(relay: AgentRelay, answer: Any, group: PlacementGroup) -> Any:
    try:
        return _get(answer, group)
    except RayError as error:
        raise RuntimeError(
            f"cannot start the job on the Ray node {relay.name}; every node needs troupe-mpi "
            f"installed, or in the runtime_env. Ray says: {_explain(error)}"
        ) from error


def _gpus_by_bundle(
    group: PlacementGroup, bundles: list[int], gpus_per_rank: int
) -> dict[int, str]:
    if gpus_per_rank == 0:
        return dict.fromkeys(bundles, "")
    # Ray tells only a worker inside a bundle which GPUs are that bundle's.
    task = ray.remote(own_gpus)
    answers = {
        bundle: task.options(
            num_cpus=0,
            num_gpus=gpus_per_rank,
            scheduling_strategy=PlacementGroupSchedulingStrategy(group, bundle),
        ).remote()
        for bundle in bundles
    }
    return {bundle: _get(answer, group) for bundle, answer in answers.items()}


def _close(relays: list[AgentRelay]) -> None:
    # An agent whose channel has closed is killing its ranks, which still use the reservation.
    try:
        deadline = time.monotonic() + TIME_FOR_AGENTS_TO_EXIT
        for relay in relays:
            relay.join(deadline)
    finally:
        for relay in relays:
            ray.kill(relay.actor)
    deadline = time.monotonic() + TIME_FOR_AGENTS_TO_EXIT
    for relay in relays:
        relay.join(deadline)


def _explain(error: RayError) -> str:
    return str(error.cause if isinstance(error, RayTaskError) else error).strip()


def _serve_job(job: JobSocket, reservations: Reservations) -> None:
    with contextlib.closing(job):
        try:
            if request := job.receive_request():
                with provide_nodes(job, request, reservations):
                    job.is_over(None)
        except (RayError, RuntimeError, OSError, ValueError) as error:
            job.send_error(str(error).removeprefix("troupe.ray.run: "))


def serve_jobs(control: Control, reservations: Reservations) -> JobResult | None:
    """Serves each job that the head asks for, in a thread, until the head has finished."""
    threads: list[threading.Thread] = []
    while isinstance(message := control.receive(), JobSocket):
        threads = [thread for thread in threads if thread.is_alive()]
        threads.append(
            threading.Thread(target=_serve_job, args=[message, reservations], daemon=True)
        )
        threads[-1].start()
    for thread in threads:
        thread.join()
    return message


def _connect(control: Control) -> None:
    # If an actor has started mpirun, the children belong on its cluster, and in its environment.
    actors = json.loads(os.environ.get(CLUSTER_VARIABLE, "{}"))
    address = actors.get("address") or os.environ.get("RAY_ADDRESS") or "auto"
    where = "on this host" if address == "auto" else f"at {address}"
    advice = "start one with `ray start --head`, or set RAY_ADDRESS to a running one"
    # Ray would go on trying for many minutes. The head kills us when it hears of an error.
    complaint = f"no Ray cluster {where} has answered within {TIME_TO_CONNECT} s; {advice}"
    alarm = threading.Timer(TIME_TO_CONNECT, control.send_error, [complaint])
    alarm.start()
    try:
        ray.init(
            address=address,
            runtime_env=actors.get("runtime_env"),
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
    except Exception as error:
        raise ConnectionError(
            f"cannot join a Ray cluster {where}; {advice}. Ray says: {error}"
        ) from error
    finally:
        alarm.cancel()


def main() -> None:
    """Under `mpirun --ray`, with the control socket as standard input."""
    control = Control(socket.socket(fileno=os.dup(0)))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)  # Or Ray's processes would inherit the socket.
    try:
        _connect(control)
        control.send_connected()
        serve_jobs(control, Reservations())
    except (RayError, RuntimeError, OSError, ValueError) as error:
        control.send_error(str(error))
    finally:
        ray.shutdown()
