"""What a report of a deadlock needs to know of the thread that is waiting."""

import os
import re
import signal
import sys
import threading
import traceback
import types

_LIBRARIES = ("troupe", "jax")
_FUTEX_CALL = {"x86_64": "202", "aarch64": "98"}.get(os.uname().machine)
_HOUSEKEEPERS = {"troupe-completion", "troupe-joiner", "PythonGCThread"}  # The last is Ray's.
# The kernel's names for an actor's threads that run no user's code: UCX's, Ray's and its gRPC's.
_NATIVE_HOUSEKEEPERS = re.compile(
    rb"async|(client|server)\.poll\d+|worker\.(io|user_obj)|gcs_client_io_s|task_event_buff|"
    rb"event_engine|lifeguard|timer_manager|nexting_thread|grpc.*|(default|resolver)-execut.*|"
    rb"jemalloc_bg_thd"
)


def _is_library(frame: types.FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES


def _is_in_background() -> bool:
    """Whether this is a thread of XLA's, in a compiled function that the program has dispatched.

    JAX may as well run the function in the caller's thread, so no correct program needs that thread
    to go on. The wait therefore counts as the main thread's.
    """
    return all(frame.f_globals is globals() for frame, _ in traceback.walk_stack(sys._getframe()))


def source_line() -> str:
    frame = sys._getframe()
    if _is_in_background():
        frame = sys._current_frames().get(threading.main_thread().ident or 0, frame)
    while frame.f_back and _is_library(frame):
        frame = frame.f_back
    name = os.path.basename(frame.f_code.co_filename).encode(errors="replace").decode()
    return f"{name}:{frame.f_lineno}"


def is_alone() -> bool:
    """Whether no other Python code in this process could make a call meanwhile.

    An actor that takes calls while it is in one runs them on threads other than the main one.
    """
    ours = {thread.ident for thread in threading.enumerate() if thread.name in _HOUSEKEEPERS}
    if _is_in_background():
        ours.add(threading.get_ident())
    handlers = map(signal.getsignal, signal.valid_signals() - {signal.SIGINT, signal.SIGTERM})
    has_threads = bool(set(sys._current_frames()) - ours - {threading.main_thread().ident})
    return not has_threads and not any(map(callable, handlers))


def _is_in_futex(native_id: int) -> bool:
    try:
        with open(f"/proc/self/task/{native_id}/syscall") as call:
            return call.read().split()[0] == _FUTEX_CALL
    except OSError:  # It has ended.
        return False


def could_call(native_id: int, name: bytes) -> bool:
    """Whether that thread might call back into Python while this one waits."""
    ours = {thread.native_id for thread in threading.enumerate() if thread.name in _HOUSEKEEPERS}
    if _is_in_background():
        ours.add(threading.main_thread().native_id)
    # XLA's alarm for slow compilations has no name, and waits on a futex with a time-out.
    if "jax" in sys.modules and _is_in_futex(native_id):
        return False
    is_known = native_id == threading.get_native_id() or native_id in ours
    return not is_known and not ("ray" in sys.modules and _NATIVE_HOUSEKEEPERS.fullmatch(name))
