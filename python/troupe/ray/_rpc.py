"""Calls between processes that are in no world together, served by threads that Ray does not run.

Whoever has a listener's address may call it: by a Unix socket on the same node, and otherwise by
TCP. Calls and answers are JSON. An idle connection costs no CPU.
"""

import array
import contextlib
import functools
import hashlib
import json
import math
import os
import secrets
import select
import socket
import struct
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from troupe._errors import Error, MismatchError, PeerLostError, describe, peer_lost

Calls = Mapping[str, Callable[..., Any]]

_CREDENTIALS = struct.Struct("iII")  # The kernel's struct ucred: process, user and group.
_LENGTH = struct.Struct("!Q")
_TIME_TO_CONNECT = 20.0
_LONGEST_WAIT = 1e6
# A host that goes silent ends its connections after 30 s, as it does a world by default.
_TCP_OPTIONS = {
    socket.TCP_NODELAY: 1,
    socket.TCP_KEEPIDLE: 10,
    socket.TCP_KEEPINTVL: 2,
    socket.TCP_USER_TIMEOUT: 30_000,
}
_RAISED_AS_THEY_ARE = {kind.__name__: kind for kind in (MismatchError, LookupError, ValueError)}

_sockets: "weakref.WeakSet[socket.socket]" = weakref.WeakSet()


def close_in_forked_children(end: socket.socket) -> None:
    """A child would otherwise hide its parent's death from the other end."""
    _sockets.add(end)


def _close_in_child() -> None:
    for each in list(_sockets):
        each.close()


os.register_at_fork(after_in_child=_close_in_child)


@functools.cache
def own_node() -> str:
    """The same for all processes that may use each other's Unix sockets."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}-{os.stat('/proc/self/ns/net').st_ino}-{os.geteuid()}"


def is_same_user(connection: socket.socket) -> bool:
    raw = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return bool(_CREDENTIALS.unpack(raw)[1] == os.geteuid())


def deadline_after(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout


def _seconds_until(deadline: float) -> float | None:
    # With 0 a socket would raise BlockingIOError, and not TimeoutError.
    seconds = max(deadline - time.monotonic(), 0.001)
    return seconds if seconds < _LONGEST_WAIT else None


class Address(NamedTuple):
    host: str
    port: int
    node: str
    secret: str

    def __repr__(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def is_local(self) -> bool:
        return self.node == own_node()

    @property
    def unix_name(self) -> str:
        """Any user can list these names, so it must not give the secret away."""
        return f"\0troupe-{hashlib.sha256(self.secret.encode()).hexdigest()[:32]}"


class Descriptor(NamedTuple):
    """An answer that brings a file descriptor, which only a Unix socket can."""

    number: int
    value: Any


class Connection:
    """For one thread at a time, except `shut_down`.

    Its methods raise a built-in TimeoutError at the deadline, and another OSError if the other end
    has gone. After either it is of no more use.
    """

    def __init__(self, end: socket.socket) -> None:
        self._socket = end
        close_in_forked_children(end)
        if end.family != socket.AF_UNIX:
            end.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option, value in _TCP_OPTIONS.items():
                end.setsockopt(socket.IPPROTO_TCP, option, value)

    @classmethod
    def open(cls, address: Address, deadline: float) -> "Connection":
        seconds = _seconds_until(min(deadline, deadline_after(_TIME_TO_CONNECT)))
        with contextlib.ExitStack() as closing:
            if address.is_local:
                end = closing.enter_context(socket.socket(socket.AF_UNIX))
                end.settimeout(seconds)
                end.connect(address.unix_name)
                if not is_same_user(end):  # It has taken the name of a listener that has closed.
                    raise ConnectionRefusedError
            else:
                end = closing.enter_context(socket.create_connection(address[:2], seconds))
            end.sendall(address.secret.encode(), socket.MSG_NOSIGNAL)
            connection = cls(end)
            closing.pop_all()
        return connection

    @property
    def own_host(self) -> str:
        """This end's IP address, if it has one."""
        return "" if self._socket.family == socket.AF_UNIX else str(self._socket.getsockname()[0])

    def send(self, message: Any, deadline: float = math.inf, descriptor: int | None = None) -> None:
        text = json.dumps(message, separators=(",", ":")).encode()
        frame = _LENGTH.pack(len(text)) + text
        self._socket.settimeout(_seconds_until(deadline))
        if descriptor is not None:
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [descriptor]))
            frame = frame[self._socket.sendmsg([frame], [rights], socket.MSG_NOSIGNAL) :]
        if frame:
            self._socket.sendall(frame, socket.MSG_NOSIGNAL)

    def receive(self, deadline: float = math.inf, descriptors: list[int] | None = None) -> Any:
        """Appends to `descriptors` those that come with the message."""
        (length,) = _LENGTH.unpack(self.read(_LENGTH.size, deadline, descriptors))
        return json.loads(self.read(length, deadline))

    def read(self, count: int, deadline: float, descriptors: list[int] | None = None) -> bytes:
        room = 0 if descriptors is None else socket.CMSG_SPACE(4)
        parts = []
        while count > 0:
            self._socket.settimeout(_seconds_until(deadline))
            data, rights, *_ = self._socket.recvmsg(
                min(count, 1 << 20), room, socket.MSG_CMSG_CLOEXEC
            )
            if not data:
                raise ConnectionResetError("the connection has closed")
            if descriptors is not None:
                descriptors += [n for *_, numbers in rights for n in array.array("i", numbers)]
            parts.append(data)
            count -= len(data)
        return b"".join(parts)

    def call(self, name: str, deadline: float, *arguments: Any) -> Any:
        """Returns what the other end's function does, or raises its exception."""
        self.send([name, arguments], deadline)
        descriptors: list[int] = []
        answer = self.receive(deadline, descriptors)
        if "error" not in answer:
            return Descriptor(descriptors[0], answer["value"]) if descriptors else answer["value"]
        if answer["error"] == PeerLostError.__name__:
            raise peer_lost(answer["text"], answer["rank"])
        raise _RAISED_AS_THEY_ARE.get(answer["error"], Error)(answer["text"])

    def answer(self, function: Callable[..., Any], arguments: list[Any]) -> bool:
        """The other end of `call`. Returns whether the function has succeeded."""
        try:
            value = function(*arguments)
        except Exception as error:
            kind = type(error).__name__
            is_known = isinstance(error, Error) or kind in _RAISED_AS_THEY_ARE
            text = str(error) if is_known else describe(error)
            self.send({"error": kind, "text": text, "rank": getattr(error, "rank", None)})
            return False
        if isinstance(value, Descriptor):
            self.send({"value": value.value}, descriptor=value.number)
        else:
            self.send({"value": value})
        return True

    def has_ended(self) -> bool:
        events = select.poll()
        events.register(self._socket, select.POLLRDHUP)
        return bool(events.poll(0))

    def shut_down(self) -> None:
        """Ends any wait on this connection, at both ends."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()


class Listener:
    """Runs `serve` for each connection, in a thread of its own, until that raises OSError."""

    def __init__(self, host: str, serve: Callable[[Connection], None]) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        remote = socket.create_server((host, 0), family=family, backlog=socket.SOMAXCONN)
        # The kernel then holds back a silent caller, who so takes no descriptor or thread.
        remote.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 3600)
        self.address = Address(host, remote.getsockname()[1], own_node(), secrets.token_hex(16))
        local = socket.create_server(
            self.address.unix_name, family=socket.AF_UNIX, backlog=socket.SOMAXCONN
        )
        self._serve = serve
        self._listeners = remote, local
        self._connections: set[Connection] = set()
        self._is_closed = threading.Event()
        for listener in self._listeners:
            close_in_forked_children(listener)
            _start_thread(self._accept_all, listener)

    def close(self) -> None:
        self._is_closed.set()
        for listener in self._listeners:
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # Ends its thread's `accept`.
        for connection in list(self._connections):
            connection.shut_down()

    def _accept_all(self, listener: socket.socket) -> None:
        with listener:
            while not self._is_closed.is_set():
                try:
                    _start_thread(self._admit, listener.accept()[0])
                except (OSError, RuntimeError):  # Closed, or out of descriptors or threads for now.
                    self._is_closed.wait(0.1)

    def _admit(self, end: socket.socket) -> None:
        with end, contextlib.suppress(OSError):
            if end.family == socket.AF_UNIX and not is_same_user(end):
                return
            secret, connection = self.address.secret.encode(), Connection(end)
            shown = connection.read(len(secret), deadline_after(_TIME_TO_CONNECT))
            if not secrets.compare_digest(shown, secret):
                return
            self._connections.add(connection)
            try:
                if not self._is_closed.is_set():
                    self._serve(connection)
            finally:
                self._connections.discard(connection)


def _start_thread(function: Callable[[socket.socket], None], end: socket.socket) -> None:
    threading.Thread(target=function, args=[end], name="troupe-server", daemon=True).start()
