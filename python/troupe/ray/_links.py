"""Reading arrays from another process, whatever its program is doing meanwhile.

A *link* is a connection to a process's `ArrayServer`, with a communicator of the two that is made
on first need. Requests go by the connection, and the arrays by the communicator.
"""

import contextlib
import math
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from troupe._errors import Error
from troupe.ray._pairs import Pair
from troupe.ray._rpc import Address, Calls, Connection, Listener

_Result = TypeVar("_Result")


class ArrayServer(Listener):
    """`find` gives the messages that answer a request, arrays or trees, or raises LookupError."""

    def __init__(
        self, host: str, find: Callable[..., Iterable[Any]], other_calls: Calls | None = None
    ) -> None:
        self._find = find
        self._other_calls = other_calls or {}
        super().__init__(host, self._serve_link)

    def _serve_link(self, connection: Connection) -> None:
        def start_sends(*request: Any) -> None:
            for x in self._find(*request):
                pair.start_send(x)

        # The reader learns of a failure from the end of the connection.
        with contextlib.ExitStack() as closing, contextlib.suppress(Error):
            while True:
                name, arguments = connection.receive()
                if name == "pair":
                    pair = closing.enter_context(contextlib.closing(Pair(connection, math.inf)))
                elif name != "read":
                    connection.answer(self._other_calls[name], arguments)
                elif connection.answer(start_sends, arguments):
                    pair.finish(math.inf)
                elif pair.is_busy:
                    return


class Link:
    """The reader's end. After any exception but a LookupError, it must be closed."""

    def __init__(self, address: Address, deadline: float) -> None:
        self.connection = Connection.open(address, deadline)
        self.cache: dict[Any, Any] = {}  # For the reader. It goes with the link.
        self._pair: Pair | None = None

    @property
    def is_busy(self) -> bool:
        return self._pair is not None and self._pair.is_busy

    def start_read(self, request: list[Any], outputs: Iterable[Any], deadline: float) -> None:
        """`outputs` has, for each message, what to fill, or None for new arrays."""
        if self._pair is None:
            self.connection.send(["pair", []], deadline)
            self._pair = Pair(self.connection, deadline)
        self.connection.call("read", deadline, *request)
        for out in outputs:
            self._pair.start_receive(out)

    def finish_read(self, deadline: float) -> list[Any]:
        assert self._pair is not None
        return self._pair.finish(deadline)

    def close(self) -> None:
        self.connection.close()
        if self._pair is not None:
            self._pair.close()


class LinkPool:
    """Keeps links between uses. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[Address, Link] = {}
        self._is_closed = False

    def use(self, address: Address, deadline: float, work: Callable[[Link], _Result]) -> _Result:
        """Runs `work` once more, in a new link, if an old one fails: it may have while idle."""
        with self._lock:
            old = self._idle.pop(address, None)
        if old is not None:
            try:
                return self._use(address, old, work)
            except (OSError, Error) as error:
                if isinstance(error, TimeoutError):
                    raise
        self.drop_dead()
        return self._use(address, Link(address, deadline), work)

    def _use(self, address: Address, link: Link, work: Callable[[Link], _Result]) -> _Result:
        is_sound = False
        try:
            result = work(link)
            is_sound = True
            return result
        except LookupError:
            is_sound = not link.is_busy
            raise
        finally:
            with self._lock:
                is_kept = is_sound and not self._is_closed and address not in self._idle
                if is_kept:
                    self._idle[address] = link
            if not is_kept:
                link.close()

    def drop_dead(self) -> None:
        self._close_idle(lambda link: link.connection.has_ended())

    def close(self) -> None:
        self._is_closed = True
        self._close_idle(lambda _: True)

    def _close_idle(self, is_unwanted: Callable[[Link], bool]) -> None:
        with self._lock:
            addresses = [address for address, link in self._idle.items() if is_unwanted(link)]
            unwanted = [self._idle.pop(address) for address in addresses]
        for link in unwanted:
            link.close()
