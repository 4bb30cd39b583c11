from collections.abc import Callable, Generator
from contextvars import ContextVar
from typing import Any, Generic, Literal, Self, TypeAlias, TypeVar, final, overload

_Array = TypeVar("_Array")
_Result_co = TypeVar("_Result_co", covariant=True)
_Op: TypeAlias = Literal["sum", "prod", "product", "min", "max", "and", "or", "xor"]
_Seconds: TypeAlias = float | None

version: str
method_call: ContextVar[int]

@final
class Request(Generic[_Result_co]):
    """A call under way. It advances while Python computes, and holds its arrays until it ends."""

    @property
    def source(self) -> int:
        """The rank that a finished receive heard from."""
    def wait(self, timeout: _Seconds = None) -> _Result_co:
        """The result. If time runs out a collective fails, and a send or a receive goes on."""
    def done(self) -> bool:
        """Whether `wait` would return or raise at once."""
    def cancel(self) -> None:
        """Cancels a receive that has no message yet, or fails a collective."""
    def __await__(self) -> Generator[Any, None, _Result_co]: ...
    def _seconds_left(self) -> _Seconds: ...
    def _when_done(self, call: Callable[[], None], /) -> None: ...

@final
class Communicator:
    """Members that exchange arrays. Each call returns a new array, or fills and returns `out`."""

    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    def mpi4py(self) -> Any:
        """The same members, as an `mpi4py.MPI.Intracomm`."""
    def send(self, x: Any, dest: int, tag: int = 0, *, timeout: _Seconds = None) -> None:
        """Sends an array, with its shape, dtype and kind."""
    def isend(
        self, x: Any, dest: int, tag: int = 0, *, timeout: _Seconds = None
    ) -> Request[None]: ...
    def recv(
        self, source: int | None, tag: int = 0, *, out: Any = None, timeout: _Seconds = None
    ) -> Any:
        """The next array from `source`, or from any rank if that is None."""
    def irecv(
        self, source: int | None, tag: int = 0, *, out: Any = None, timeout: _Seconds = None
    ) -> Request[Any]: ...
    def barrier(self, *, timeout: _Seconds = None) -> None:
        """Waits for every rank."""
    def ibarrier(self, *, timeout: _Seconds = None) -> Request[None]: ...
    def bcast(
        self, x: Any = None, root: int = 0, *, out: Any = None, timeout: _Seconds = None
    ) -> Any:
        """The root's array. On other ranks, `x` gives only the kind of the result."""
    def ibcast(
        self, x: Any = None, root: int = 0, *, out: Any = None, timeout: _Seconds = None
    ) -> Request[Any]: ...
    def scatter(
        self, x: Any = None, root: int = 0, *, out: Any = None, timeout: _Seconds = None
    ) -> Any:
        """This rank's part of the root's array, which is cut along its first axis."""
    def iscatter(
        self, x: Any = None, root: int = 0, *, out: Any = None, timeout: _Seconds = None
    ) -> Request[Any]: ...
    def gather(
        self, x: _Array, root: int = 0, *, out: Any = None, timeout: _Seconds = None
    ) -> _Array | None:
        """On the root, all arrays stacked along a new first axis."""
    def igather(
        self, x: _Array, root: int = 0, *, out: Any = None, timeout: _Seconds = None
    ) -> Request[_Array | None]: ...
    @overload
    def allgather(self, x: _Array, *, out: Any = None, timeout: _Seconds = None) -> _Array:
        """All arrays, stacked along a new first axis."""
    @overload
    def allgather(
        self, x: _Array, *, concat: bool, out: Any = None, timeout: _Seconds = None
    ) -> _Array:
        """With `concat=True`, all arrays joined along their first axes, which may differ."""
    @overload
    def iallgather(
        self, x: _Array, *, out: Any = None, timeout: _Seconds = None
    ) -> Request[_Array]: ...
    @overload
    def iallgather(
        self, x: _Array, *, concat: bool, out: Any = None, timeout: _Seconds = None
    ) -> Request[_Array]: ...
    def alltoall(self, x: _Array, *, out: Any = None, timeout: _Seconds = None) -> _Array:
        """Part i of the result is the part that rank i has for this rank.

        `x` is an array, cut into equal parts along its first axis, or a list with an array for
        each rank, whose first axes may differ. A list gives a list, and then `out` is one too.
        """
    def ialltoall(
        self, x: _Array, *, out: Any = None, timeout: _Seconds = None
    ) -> Request[_Array]: ...
    def reduce(
        self,
        x: _Array,
        op: _Op = "sum",
        root: int = 0,
        *,
        out: Any = None,
        timeout: _Seconds = None,
    ) -> _Array | None:
        """On the root, all arrays combined item by item."""
    def ireduce(
        self,
        x: _Array,
        op: _Op = "sum",
        root: int = 0,
        *,
        out: Any = None,
        timeout: _Seconds = None,
    ) -> Request[_Array | None]: ...
    def allreduce(
        self, x: _Array, op: _Op = "sum", *, out: Any = None, timeout: _Seconds = None
    ) -> _Array:
        """All arrays, combined item by item."""
    def iallreduce(
        self, x: _Array, op: _Op = "sum", *, out: Any = None, timeout: _Seconds = None
    ) -> Request[_Array]: ...
    def reduce_scatter(
        self, x: _Array, op: _Op = "sum", *, out: Any = None, timeout: _Seconds = None
    ) -> _Array:
        """This rank's part of the combined array, which is cut along its first axis."""
    def ireduce_scatter(
        self, x: _Array, op: _Op = "sum", *, out: Any = None, timeout: _Seconds = None
    ) -> Request[_Array]: ...
    def split(
        self, color: int | None, key: int = 0, *, timeout: _Seconds = None
    ) -> Communicator | None:
        """The ranks that pass the same colour, ordered by key and then by rank."""
    def isplit(
        self, color: int | None, key: int = 0, *, timeout: _Seconds = None
    ) -> Request[Communicator | None]: ...
    def shrink(self, *, timeout: _Seconds = None) -> Communicator:
        """The members that are left, in the same order. All call it, even if this has failed."""
    def abort(self, reason: object) -> None:
        """Fails this, and all that were split from it, for every member, who is told why."""
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, exception: BaseException | None, traceback: object, /) -> None:
        """Aborts if there is an exception, and lets that pass."""
    @property
    def _collective_count(self) -> int: ...
    def _refuse(self, exception: BaseException, /) -> None: ...
    def _count_calls_from(self, mark: Mark, /) -> None: ...

@final
class Mark: ...

@final
class Member:
    def __init__(self, is_private: bool, /) -> None: ...
    @property
    def card(self) -> str: ...
    def join(self, cards: list[str], name: str, /) -> Communicator | None: ...
    def make_connections(self) -> None: ...
    def leave(self, timeout: float, /) -> None: ...

def launched_world(name: str, /) -> Communicator: ...
def refuse_other_mpi(call: str, /) -> None: ...
def ask_members(cards: dict[int, str], /) -> dict[int, bytes]: ...
def report_status(size: int, answers: dict[int, bytes], /) -> str: ...
def completion_descriptor() -> int: ...
def complete_all(is_overdue: bool, /) -> bool: ...
def check_for_skips() -> None: ...
def begin_method_call(method: str, first_attempt: int, /) -> int: ...
def end_method_call(call: int, /) -> None: ...
def fail_method_call(call: int, deed: str, names_collective: bool, /) -> None: ...
