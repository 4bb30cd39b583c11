"""Calling a function in an actor that is busy.

Ray runs no call in a plain actor until its running method ends. So a thread of the actor listens on
a Unix socket, and a task on the same node carries the call there. An idle mailbox costs no CPU.
Calls and answers are pickles, so each end makes sure that the other has the same user.
"""

import contextlib
import pickle
import socket
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from troupe._errors import Error
from troupe.ray._actors import LONGEST_TIMEOUT
from troupe.ray._rpc import close_in_forked_children, is_same_user

_LONGEST_CALL = 10.0  # A caller that stalls must not keep out the next.
_TIME_TO_REPORT = 1.0  # For a task to say which mailbox was late.


class Address(NamedTuple):
    node: str
    name: str  # In the abstract namespace, so it goes with the process.


class Closed:
    """In place of an answer: the mailbox has been closed, or its process or node has died."""


class Late:
    """In place of an answer: none came in time. The call may yet be made."""


class Mailbox:
    """Runs `function(owner)` for each call, one at a time, in a thread of its own."""

    def __init__(self, owner: object) -> None:
        name = f"\0troupe-mailbox-{uuid.uuid4().hex}"
        self.address = Address(ray.get_runtime_context().get_node_id(), name)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(name)
        self._listener.listen()
        self._is_closed = threading.Event()
        close_in_forked_children(self._listener)
        threading.Thread(
            target=self._serve, args=[owner], name="troupe-mailbox", daemon=True
        ).start()

    def close(self) -> None:
        """A call that is running still gets its answer."""
        self._listener.shutdown(socket.SHUT_RDWR)  # Ends the thread's `accept`.
        self._is_closed.set()

    def _serve(self, owner: object) -> None:
        with self._listener:
            while not self._is_closed.is_set():
                try:
                    connection, _ = self._listener.accept()
                except OSError:  # Closed, or out of descriptors for now.
                    self._is_closed.wait(0.1)
                    continue
                with connection, contextlib.suppress(OSError):  # The caller has given up.
                    connection.settimeout(_LONGEST_CALL)
                    if is_same_user(connection) and (call := _read_all(connection)):
                        connection.sendall(_answer(call, owner), socket.MSG_NOSIGNAL)


def _read_all(connection: socket.socket) -> bytes:
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def _answer(call: bytes, owner: object) -> bytes:
    try:
        return pickle.dumps(pickle.loads(call)(owner))
    except Exception as error:
        return pickle.dumps(error)


Call = Callable[[Any], Any]


def start_calls(calls: dict[Address, Call], timeout: float) -> list[Any]:
    """Starts a task on each node. Ray repeats one whose worker dies, so a call may come twice."""
    by_node: dict[str, dict[Address, bytes]] = {}
    for address, call in calls.items():
        by_node.setdefault(address.node, {})[address] = pickle.dumps(call)
    return [
        _carry_on_node.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)
        ).remote(pickled, min(timeout, LONGEST_TIMEOUT))
        for node, pickled in by_node.items()
    ]


def call_all(calls: dict[Address, Call], timeout: float) -> dict[Address, Any]:
    """Each answer is what the call returned, the exception that it raised, `Closed` or `Late`."""
    if not calls:
        return {}
    nodes = dict.fromkeys(address.node for address in calls)
    tasks = start_calls(calls, timeout)
    limit = min(timeout + _TIME_TO_REPORT, LONGEST_TIMEOUT)
    _, late = ray.wait(tasks, num_returns=len(tasks), timeout=limit)
    answers: dict[Address, Any] = {}
    for node, task in zip(nodes, tasks, strict=True):
        try:
            if task not in late:
                answers |= ray.get(task)
                continue
            outcome: object = Late()
        except ray.exceptions.TaskUnschedulableError:
            outcome = Closed()
        except ray.exceptions.RayError as error:
            outcome = Error(f"a task on node {node} could not carry the call: {error}")
        answers |= {address: outcome for address in calls if address.node == node}
    return answers


def _carry(calls: dict[Address, bytes], timeout: float) -> dict[Address, Any]:
    """Sends all before it reads any, so that a process that is stopped holds up no other."""
    deadline = time.monotonic() + timeout
    answers: dict[Address, Any] = {}

    def attempt(step: Callable[[Address, socket.socket], None], address: Address) -> None:
        connections[address].settimeout(max(deadline - time.monotonic(), 0.01))
        try:
            step(address, connections[address])
        except (ConnectionError, EOFError, pickle.UnpicklingError):
            answers[address] = Closed()
        except (TimeoutError, BlockingIOError):
            answers[address] = Late()

    def send(address: Address, connection: socket.socket) -> None:
        connection.connect(address.name)
        if not is_same_user(connection):  # It has taken the name of a mailbox that has closed.
            raise ConnectionRefusedError
        connection.sendall(calls[address], socket.MSG_NOSIGNAL)
        connection.shutdown(socket.SHUT_WR)

    def receive(address: Address, connection: socket.socket) -> None:
        answers[address] = pickle.loads(_read_all(connection))

    with contextlib.ExitStack() as closing:
        connections = {each: closing.enter_context(socket.socket(socket.AF_UNIX)) for each in calls}
        for step in send, receive:
            for address in calls.keys() - answers.keys():
                attempt(step, address)
    return answers


_carry_on_node = ray.remote(num_cpus=0)(_carry)
