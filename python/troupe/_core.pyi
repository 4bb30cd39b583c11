from collections.abc import Callable, Generator
from contextvars import ContextVar
from typing import Any, Generic, Literal, TypeAlias, TypeVar, final, overload

from typing_extensions import Self

_Array = TypeVar("_Array")
_Result_co = TypeVar("_Result_co", covariant=True)
_Op: TypeAlias = Literal["sum", "mean", "prod", "product", "min", "max", "and", "or", "xor"]
_Seconds: TypeAlias = float | None

version: str
"""Troupe's version, as MAJOR.MINOR.PATCH."""
method_call: ContextVar[int]

@final
class Request(Generic[_Result_co]):
    """A non-blocking call that has started, as returned by the `i` methods of a communicator.

    It advances in the background while Python computes, and holds on to its arrays until it ends.
    Do not read its output or change its input before then.
    """

    @property
    def source(self) -> int:
        """The rank whose message a finished receive has taken."""
    def wait(self, timeout: _Seconds = None) -> _Result_co:
        """Blocks until the call has ended.

        Args:
            timeout: Seconds to wait, or None for no limit.

        Returns:
            What the blocking form of the call returns.

        Raises:
            troupe.TimeoutError: Time has run out. A collective then fails its communicator. A send
                or a receive goes on, and may be waited for again.
            troupe.Error: The call has failed, as its blocking form would have.
        """
    def done(self) -> bool:
        """Checks on the call without blocking.

        Returns:
            Whether `wait` would return or raise at once.
        """
    def cancel(self) -> None:
        """Cancels a receive that has not matched a message, or an unfinished collective.

        Cancelling a collective fails its communicator. A send cannot be cancelled, and goes on.
        """
    def __await__(self) -> Generator[Any, None, _Result_co]:
        """`await request` is `wait`, without blocking the event loop.

        Returns:
            A generator for `await`, whose value is the call's result.
        """
    def _seconds_left(self) -> _Seconds: ...
    def _when_done(self, call: Callable[[], None], /) -> None: ...

@final
class Communicator:
    """A group of ranks that exchange arrays. Get one from `troupe.world`, or from another.

    An array may be NumPy's, PyTorch's, JAX's, TensorFlow's or CuPy's, a number, or anything with
    DLPack or the buffer protocol. Its *kind* is its framework. A result is a new array of the same
    kind as the input.

    Wherever a method takes an array, it also takes a *tree*: dicts, lists and tuples of arrays. It
    then treats each array as it would alone, moves them together, and returns a tree like `x`.

    All ranks must make the same collective calls in the same order. Any thread may call a method,
    which releases the GIL while it waits. Each method whose name is another's with `i` in front is
    the non-blocking form of that one, and returns a `Request`.

    The methods have these arguments and exceptions in common.

    Args:
        x: This rank's input array or tree.
        out: An array or tree to fill and return in place of a new one. It may be `x` itself.
        root: The rank that supplies the data, or gets the result.
        op: How to combine elements: "sum", "mean", "prod" (or "product"), "min", "max", "and", "or"
            or "xor".
        timeout: Seconds that the call may take, or None for no limit.

    Raises:
        TypeError: An argument has the wrong type, or an array an unsupported dtype.
        ValueError: An argument has a wrong value, such as a rank that is out of range.
        troupe.MismatchError: The ranks of a collective differ in call, tree, shape, dtype, `op`
            or `root`, or an exception has kept one of them from making the call.
        troupe.PeerLostError: A member of the world has died.
        troupe.DeadlockError: The ranks wait only for each other.
        troupe.TimeoutError: `timeout` has passed. In a collective, that fails the communicator.
        troupe.Error: A member has called `abort`, or the world has been closed.
    """

    @property
    def rank(self) -> int:
        """This process's number in the communicator, from 0 to `size - 1`."""
    @property
    def size(self) -> int:
        """The number of ranks in the communicator."""
    def mpi4py(self) -> Any:
        """Gives mpi4py a communicator of the same ranks.

        Returns:
            An `mpi4py.MPI.Intracomm`, which is the same object each time.

        Raises:
            troupe.Error: mpi4py was imported too early, and has loaded another MPI library.
        """
    def send(self, x: Any, dest: int, tag: int = 0, *, timeout: _Seconds = None) -> None:
        """Sends an array, with its shape, dtype and kind.

        A small array is buffered, and a large one waits for its receiver. A send that times out
        stays queued, and `x` must not change.

        Args:
            dest: The rank to send to.
            tag: A number, 0 or more, that the receive must match.
        """
    def isend(self, x: Any, dest: int, tag: int = 0, *, timeout: _Seconds = None) -> Request[None]:
        """The non-blocking form of `send`."""
    def recv(
        self, source: int | None, tag: int = 0, *, out: Any = None, timeout: _Seconds = None
    ) -> Any:
        """Receives the next array that was sent with `tag`. If it times out, it has taken none.

        Args:
            source: The rank to receive from, or None for any.
            tag: The number that the send was given.

        Returns:
            The array, with the sender's shape, dtype and kind, or `out`.

        Raises:
            troupe.MismatchError: The array does not fit `out`. It is in the error's `received`.
        """
    def irecv(
        self, source: int | None, tag: int = 0, *, out: Any = None, timeout: _Seconds = None
    ) -> Request[Any]:
        """The non-blocking form of `recv`."""
    def sendrecv(
        self,
        x: Any,
        dest: int,
        source: int | None,
        tag: int = 0,
        *,
        out: Any = None,
        timeout: _Seconds = None,
    ) -> Any:
        """Sends `x` and receives an array at the same time, so a ring of ranks cannot deadlock.

        If it times out with no message, the send stays queued.

        Args:
            dest: The rank to send to.
            source: The rank to receive from, or None for any.
            tag: The tag of both messages.

        Returns:
            What `recv` returns, but of the kind of `x` and on its device.
        """
    def isendrecv(
        self,
        x: Any,
        dest: int,
        source: int | None,
        tag: int = 0,
        *,
        out: Any = None,
        timeout: _Seconds = None,
    ) -> Request[Any]:
        """The non-blocking form of `sendrecv`."""
    def barrier(self, *, timeout: _Seconds = None) -> None:
        """Waits until every rank has called it."""
    def ibarrier(self, *, timeout: _Seconds = None) -> Request[None]:
        """The non-blocking form of `barrier`."""
    def bcast(
        self, x: Any = None, root: int = 0, *, out: Any = None, timeout: _Seconds = None
    ) -> Any:
        """Copies the root's array to every rank.

        Args:
            x: On the root, the array. Elsewhere, None or any array of the kind that is wanted.

        Returns:
            The root's array.
        """
    def ibcast(
        self, x: Any = None, root: int = 0, *, out: Any = None, timeout: _Seconds = None
    ) -> Request[Any]:
        """The non-blocking form of `bcast`."""
    def scatter(
        self, x: Any = None, root: int = 0, *, out: Any = None, timeout: _Seconds = None
    ) -> Any:
        """Gives each rank a part of the root's `x`.

        Args:
            x: On the root, an array whose first axis is a multiple of `size`, or a list with a part
                for each rank, whose first axes may differ. Elsewhere, None or any array of the
                kind that is wanted.

        Returns:
            `x[rank]` if `x` has length `size`, and otherwise this rank's equal slice of it.
        """
    def iscatter(
        self, x: Any = None, root: int = 0, *, out: Any = None, timeout: _Seconds = None
    ) -> Request[Any]:
        """The non-blocking form of `scatter`."""
    @overload
    def gather(
        self, x: _Array, root: int = 0, *, out: Any = None, timeout: _Seconds = None
    ) -> _Array | None:
        """Collects every rank's array on the root.

        Returns:
            On the root, the arrays stacked in rank order along a new first axis. Elsewhere, None.
        """
    @overload
    def gather(
        self, x: _Array, root: int = 0, *, concat: bool, out: Any = None, timeout: _Seconds = None
    ) -> _Array | None:
        """Collects every rank's array on the root. With `concat`, their first axes may differ.

        Returns:
            On the root, the arrays joined along their first axes if `concat` is true, and otherwise
            stacked. Elsewhere, None.
        """
    @overload
    def igather(
        self, x: _Array, root: int = 0, *, out: Any = None, timeout: _Seconds = None
    ) -> Request[_Array | None]:
        """The non-blocking form of `gather`."""
    @overload
    def igather(
        self, x: _Array, root: int = 0, *, concat: bool, out: Any = None, timeout: _Seconds = None
    ) -> Request[_Array | None]:
        """The non-blocking form of `gather`."""
    @overload
    def allgather(self, x: _Array, *, out: Any = None, timeout: _Seconds = None) -> _Array:
        """Collects every rank's array on all ranks.

        Returns:
            All arrays, stacked along a new first axis.
        """
    @overload
    def allgather(
        self, x: _Array, *, concat: bool, out: Any = None, timeout: _Seconds = None
    ) -> _Array:
        """Collects every rank's array on all ranks. With `concat`, their first axes may differ.

        Returns:
            All arrays, joined along their first axes if `concat` is true, and otherwise stacked.
        """
    @overload
    def iallgather(
        self, x: _Array, *, out: Any = None, timeout: _Seconds = None
    ) -> Request[_Array]:
        """The non-blocking form of `allgather`."""
    @overload
    def iallgather(
        self, x: _Array, *, concat: bool, out: Any = None, timeout: _Seconds = None
    ) -> Request[_Array]:
        """The non-blocking form of `allgather`."""
    def alltoall(self, x: _Array, *, out: Any = None, timeout: _Seconds = None) -> _Array:
        """Sends a part of `x` to each rank, and receives a part from each.

        `x` is an array, cut into equal parts along its first axis, or a list with a part for
        each rank, whose first axes may differ. A list gives a list, and then `out` is one too.

        Returns:
            The parts. Part i is the one that rank i has for this rank.
        """
    def ialltoall(self, x: _Array, *, out: Any = None, timeout: _Seconds = None) -> Request[_Array]:
        """The non-blocking form of `alltoall`."""
    def reduce(
        self,
        x: _Array,
        op: _Op = "sum",
        root: int = 0,
        *,
        out: Any = None,
        timeout: _Seconds = None,
    ) -> _Array | None:
        """Combines all ranks' arrays, element by element, on the root.

        Returns:
            On the root, the combined array. Elsewhere, None.
        """
    def ireduce(
        self,
        x: _Array,
        op: _Op = "sum",
        root: int = 0,
        *,
        out: Any = None,
        timeout: _Seconds = None,
    ) -> Request[_Array | None]:
        """The non-blocking form of `reduce`."""
    def allreduce(
        self, x: _Array, op: _Op = "sum", *, out: Any = None, timeout: _Seconds = None
    ) -> _Array:
        """Combines all ranks' arrays, element by element, on every rank.

        Returns:
            The combined array, which has the shape and dtype of `x`.
        """
    def iallreduce(
        self, x: _Array, op: _Op = "sum", *, out: Any = None, timeout: _Seconds = None
    ) -> Request[_Array]:
        """The non-blocking form of `allreduce`."""
    def reduce_scatter(
        self, x: Any, op: _Op = "sum", *, out: Any = None, timeout: _Seconds = None
    ) -> Any:
        """Combines all ranks' arrays, element by element, and gives each rank a part.

        As in `scatter`, `x` is an array that is cut equally, or a list with a part for each rank.

        Returns:
            This rank's part of the combined array.
        """
    def ireduce_scatter(
        self, x: Any, op: _Op = "sum", *, out: Any = None, timeout: _Seconds = None
    ) -> Request[Any]:
        """The non-blocking form of `reduce_scatter`."""
    def split(
        self, color: int | None, key: int = 0, *, timeout: _Seconds = None
    ) -> Communicator | None:
        """Divides the ranks among new communicators. Every rank must call it.

        Args:
            color: A number, 0 or more. Ranks that pass the same one get the same communicator.
                With None, this rank joins none.
            key: Orders the ranks in the new communicator. Ties keep their present order.

        Returns:
            The new communicator, or None if `color` is None.
        """
    def isplit(
        self, color: int | None, key: int = 0, *, timeout: _Seconds = None
    ) -> Request[Communicator | None]:
        """The non-blocking form of `split`."""
    def dup(self, *, timeout: _Seconds = None) -> Communicator:
        """Makes a communicator of the same ranks, whose calls never match this one's.

        Every rank must call it.

        Returns:
            The new communicator.
        """
    def idup(self, *, timeout: _Seconds = None) -> Request[Communicator]:
        """The non-blocking form of `dup`."""
    def send_object(self, obj: Any, dest: int, tag: int = 0, *, timeout: _Seconds = None) -> None:
        """Pickles any object, and sends it to a `recv_object`.

        Args:
            obj: The object.
            dest: The rank to send to.
            tag: A number, 0 or more, that the receive must match.

        Raises:
            pickle.PicklingError: `obj` cannot be pickled. The matching receive raises that too.
        """
    def recv_object(self, source: int | None, tag: int = 0, *, timeout: _Seconds = None) -> Any:
        """Receives the next object that was sent with `tag`. Unpickling can run the sender's code.

        Args:
            source: The rank to receive from, or None for any.
            tag: The number that the send was given.

        Returns:
            A copy of the object.

        Raises:
            pickle.PicklingError: The sender could not pickle it.
            pickle.UnpicklingError: This rank cannot unpickle it.
            troupe.MismatchError: The message is an array. It is in the error's `received`.
        """
    def bcast_object(self, obj: Any = None, root: int = 0, *, timeout: _Seconds = None) -> Any:
        """Copies the root's object to every rank, by pickling it.

        Args:
            obj: On the root, the object. Elsewhere it is ignored.

        Returns:
            A copy of the root's object.

        Raises:
            pickle.PicklingError: On every rank, if the root cannot pickle it.
            pickle.UnpicklingError: On every rank, if any cannot unpickle it.
        """
    def allgather_object(self, obj: Any, *, timeout: _Seconds = None) -> list[Any]:
        """Collects every rank's object on all ranks, by pickling it.

        Args:
            obj: This rank's object.

        Returns:
            A copy of each, in rank order.

        Raises:
            pickle.PicklingError: On every rank, if any cannot pickle its object.
            pickle.UnpicklingError: On every rank, if any cannot unpickle one.
        """
    def shrink(self, *, timeout: _Seconds = None) -> Communicator:
        """Recovers from a failure. Every surviving rank must call it.

        It works on a communicator that has failed. After a time-out, call it again to wait longer.
        If this is a world's own communicator, `troupe.world` gives the result from then on.

        Returns:
            A working communicator of the surviving ranks, in the same order.
        """
    def abort(self, reason: object) -> None:
        """Fails this communicator, and those that were split from it, on every rank.

        Their pending and later calls raise `troupe.Error`.

        Args:
            reason: What to tell the other ranks. It is converted with `str`.
        """
    def __enter__(self) -> Self:
        """Begins a `with` block that calls `abort` if an exception leaves it.

        Returns:
            This communicator.
        """
    def __exit__(self, kind: object, exception: BaseException | None, traceback: object, /) -> None:
        """Calls `abort` if the block has raised an exception, which then propagates."""
    @property
    def _collective_count(self) -> int: ...
    @property
    def _world_number(self) -> int: ...
    def _subset(self, ranks: list[int], number: int, /) -> Communicator: ...
    def _refuse(self, exception: BaseException, /) -> None: ...
    def _count_calls_from(self, mark: Mark, /) -> None: ...

@final
class Mark: ...

@final
class Member:
    def __init__(self, is_private: bool, predecessor: Member | None = None, /) -> None: ...
    @property
    def card(self) -> str: ...
    def join(self, cards: list[str], name: str, /) -> Communicator | None: ...
    def connect(
        self, size: int, cards: dict[int, str], token: int, name: str, /
    ) -> Communicator | None: ...
    def can_connect(self, rank: int, card: str, /) -> bool: ...
    def disconnect(self, rank: int, reason: str, /) -> None: ...
    def make_connections(self) -> None: ...
    def take_over(self, predecessor: Member, reason: str, /) -> None: ...
    def abandon(self, reason: str, /) -> None: ...
    def leave(self, timeout: float, /) -> None: ...

def item_bytes(dtype: str, /) -> int | None: ...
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
def xla_handler(wait: Callable[[], object], /) -> object: ...
def xla_key(comm: Communicator, /) -> int: ...
def raise_any_failure(comm: Communicator, call: str, /) -> None: ...
