"""A process's part in one store, from its first call until the store closes."""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from troupe import _errors
from troupe.ray._links import ArrayServer, LinkPool
from troupe.ray._rpc import Address, Connection
from troupe.ray._weights.catalog import Catalog
from troupe.ray._weights.copies import Copies, Copy
from troupe.ray._weights.plan import Segment


class Relayed(NamedTuple):
    copy: Copy
    version_stamp: str
    net_bytes: int


class Participant:
    def __init__(self, directory: Address, deadline: float) -> None:
        self.copies = Copies()
        self.links = LinkPool()
        self.publishing = threading.Lock()  # Guards the next.
        self.snapshots: list[Copy] = []
        self.pulling = threading.Lock()  # Guards the next two.
        self.relayed: dict[str, Relayed] = {}  # By segment, the oldest first.
        self.last_plan: tuple[Any, list[Segment]] = (None, [])  # With all that it depends on.
        self.catalog = Catalog("", {})  # The last that it has seen.
        with contextlib.ExitStack() as closing:
            closing.callback(self._release_copies)
            closing.callback(self.links.close)
            # The directory takes the end of this connection for the participant's death.
            presence = Connection.open(directory, deadline)
            closing.callback(presence.close)
            host = presence.own_host or directory.host
            server = ArrayServer(host, self.copies.find, self.copies.calls)
            closing.callback(server.close)
            self.address = server.address
            presence.call("join", deadline, self.address)
            arguments = directory, presence, closing.pop_all()
        threading.Thread(
            target=_await_end, args=arguments, name="troupe-store", daemon=True
        ).start()

    def _release_copies(self) -> None:
        with self.publishing, self.pulling:
            for copy in [*self.snapshots, *(each.copy for each in self.relayed.values())]:
                self.copies.withdraw(copy).release()


_lock = threading.Lock()
_participants: dict[Address, Participant] = {}  # By directory.


def _forget_in_child() -> None:
    global _lock
    _lock = threading.Lock()
    _participants.clear()


os.register_at_fork(after_in_child=_forget_in_child)


def _await_end(directory: Address, presence: Connection, closing: contextlib.ExitStack) -> None:
    with closing:
        with contextlib.suppress(OSError):
            presence.receive()
        with _lock:
            del _participants[directory]


class Session:
    """One publish or pull, with a connection of its own. Closing that releases its pin."""

    def __init__(self, directory: Address, deadline: float) -> None:
        self.deadline = deadline
        self._directory = directory
        with self._explaining():
            with _lock:
                if directory not in _participants:
                    _participants[directory] = Participant(directory, deadline)
                self.participant = _participants[directory]
            self._connection = Connection.open(directory, deadline)

    def call(self, name: str, *arguments: Any) -> Any:
        with self._explaining():
            return self._connection.call(name, self.deadline, *arguments)

    def close(self) -> None:
        self._connection.close()

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        maker = f"the process on {self._directory.host} that made it"
        try:
            yield
        except TimeoutError as error:
            raise _errors.TimeoutError(
                f"the store has not answered in time; {maker} may be stopped or out of reach"
            ) from error
        except ConnectionError as error:
            raise _errors.Error(f"the store has been closed, or {maker} has ended") from error
        except OSError as error:
            raise _errors.Error(f"cannot reach the store, in {maker}: {error}") from error
