"""Telling the library when this actor's methods begin, end and raise.

The library uses that to find a collective that the actor has skipped because of an exception. Ray
has no hook for it, so each method is wrapped where Ray keeps it.
"""

import contextlib
import functools
import inspect
import os
import re
import sys
import threading
import traceback
import types
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError, TaskCancelledError

from troupe import _core
from troupe._errors import Error, describe

_MOST_RETRIES_AWAITED = 64
# As Troupe, mpi4py, PyTorch and Ray spell them. Much else is called gather, reduce or scatter.
_COLLECTIVE = re.compile(
    r"i?(all_?(reduce|gather|to_?all)|barrier|bcast|broadcast$|reduce_?scatter)", re.IGNORECASE
)

after_exception: list[Callable[[BaseException], None]] = []  # Called when any method raises.

_lock = threading.Lock()
_is_watching = False
_failed_calls: dict[str | None, int] = {}  # By Ray's task, which keeps its id when it is retried.
# Holds the call that was running when `watch` began. It is not wrapped, so only the start of the
# next call shows that it has ended.
_adopted = threading.local()


def watch() -> None:
    """Starts tracking methods, including the running one. Once only, and only in an actor."""
    global _is_watching
    with _lock:
        context = ray.get_runtime_context()
        if _is_watching or context.get_actor_id() is None:
            return
        _is_watching = True
        _core.check_for_skips()
        manager = context.worker.function_actor_manager
        for entry in list(manager._function_execution_info.values()):
            _wrap_within(entry.function, entry.function_name)
        # A restarted actor comes here while its class is being loaded, and has no methods yet.
        make = manager._make_actor_method_executor
        manager._make_actor_method_executor = lambda name, *rest: _wrap_within(
            make(name, *rest), name
        )
        _watch_errors()
        _adopt_running_call()
        # Otherwise mpi4py reduces objects with sends and receives, in which no skip can be found.
        os.environ.setdefault("MPI4PY_RC_FAST_REDUCE", "0")


def _code_given_in(arguments: tuple[Any, ...]) -> list[types.CodeType]:
    """The code of a function passed as first argument, as to __ray_call__, and of its closure."""
    for argument in arguments[:2]:  # The actor comes first, unless the method is static.
        function = argument.func if isinstance(argument, functools.partial) else argument
        if isinstance(function, types.FunctionType):
            inner = [_contents(cell) for cell in function.__closure__ or ()]
            return [f.__code__ for f in (function, *inner) if isinstance(f, types.FunctionType)]
    return []


def _contents(cell: types.CellType) -> Any:
    with contextlib.suppress(ValueError):  # It is empty.
        return cell.cell_contents


class _Call:
    """A context manager that reports one call of a method to the library."""

    def __init__(self, name: str, arguments: tuple[Any, ...] = (), method: Any = None) -> None:
        self._name = name
        self._method = method
        self._given = _code_given_in(arguments)

    def __enter__(self) -> None:
        _end_adopted_call(None)
        first_attempt = _failed_calls.pop(_task_id(), 0) if _failed_calls else 0
        places = (f"{code.co_name}:{code.co_firstlineno}" for code in self._given)
        self._id = _core.begin_method_call(" ".join([self._name, *places]), first_attempt)
        _core.method_call.set(self._id)

    def __exit__(self, _kind: object, exception: BaseException | None, _trace: object) -> None:
        # A collective counts as the running method's, and JAX may not have begun this one's yet.
        if wait := getattr(sys.modules.get("troupe._jax_primitive"), "wait_for_dispatched", None):
            wait()
        _core.method_call.set(0)
        if exception is None:
            return _core.end_method_call(self._id)
        with _lock:
            _failed_calls[_task_id()] = self._id
            for task in list(_failed_calls)[:-_MOST_RETRIES_AWAITED]:
                _failed_calls.pop(task, None)
        cause = exception.cause if isinstance(exception, RayTaskError) else exception
        with contextlib.suppress(Error):  # The method's own exception matters more.
            cause_text = f"its method {self._name} raised {describe(cause)}"
            _core.fail_method_call(self._id, cause_text, self._names_collective())
            for listener in after_exception:
                listener(cause)

    def _names_collective(self) -> bool:
        own = getattr(inspect.unwrap(self._method), "__code__", None)
        codes = filter(None, [own, *self._given])
        return any(_COLLECTIVE.match(name) for code in codes for name in code.co_names)


def _adopt_running_call() -> None:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "actor_method_executor":
            call = _Call(frame.f_locals["method_name"], (None, *frame.f_locals["args"]))
            call.__enter__()
            _adopted.call, _adopted.task = call, _task_id()
            return


def _end_adopted_call(exception: BaseException | None) -> bool:
    """Returns whether that was the running call."""
    call: _Call | None = vars(_adopted).pop("call", None)
    is_running = call is not None and _adopted.task == _task_id()
    if call is not None:
        call.__exit__(None, exception if is_running else None, None)
    return is_running


def _task_id() -> str | None:
    task: str | None = ray.get_runtime_context().get_task_id()
    return task


def _watched(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    if inspect.ismethod(method):  # A class method, which Ray knows by its being bound.
        return types.MethodType(_watched(method.__func__, name), method.__self__)

    def call(*args: Any, **kwargs: Any) -> Any:
        with _Call(name, args, method):
            return method(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with _Call(name, args, method):
            return await method(*args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with _Call(name, args, method):
            return (yield from method(*args, **kwargs))

    async def generate_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with _Call(name, args, method):
            async with contextlib.aclosing(method(*args, **kwargs)) as items:
                reply = None
                with contextlib.suppress(StopAsyncIteration):
                    while True:
                        reply = yield await items.asend(reply)

    if inspect.isasyncgenfunction(method):
        return generate_async
    if inspect.isgeneratorfunction(method):
        return generate
    return call_async if inspect.iscoroutinefunction(method) else call


def _wrap_within(executor: Any, name: str) -> Any:
    """Ray's compiled code keeps each method's executor, so only its closure can be changed."""
    if hasattr(executor, "method") and (name == "__ray_call__" or not name.startswith("__ray_")):
        for cell in executor.__closure__:
            if _contents(cell) is executor.method:
                cell.cell_contents = _watched(executor.method, name)
    return executor


def _watch_errors() -> None:
    """Ray does not run a method whose argument is the result of a task that has failed.

    That skips its collectives just the same. It shows only in the error that Ray makes of it, and
    so does the exception of an adopted call.
    """
    rays_own = RayTaskError.__init__

    @functools.wraps(rays_own)
    def initialize(error: RayTaskError, function_name: str, *args: Any, **kwargs: Any) -> None:
        cause = sys.exc_info()[1]
        rays_own(error, function_name, *args, **kwargs)
        is_own_task = kwargs.get("actor_id") is not None  # It is not so named when it is unpickled.
        if not is_own_task or _end_adopted_call(cause):
            return
        if isinstance(cause, RayError) and _precedes_method(cause):
            call = _Call(function_name)
            call.__enter__()
            call.__exit__(None, cause, None)

    RayTaskError.__init__ = initialize  # type: ignore[method-assign, assignment]


def _precedes_method(error: RayError) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    has_run = any(frame.f_globals is globals() for frame, _ in frames)
    return not has_run and not isinstance(error, TaskCancelledError)
