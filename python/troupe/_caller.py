"""What a report of a deadlock needs to know of the thread that is waiting."""

import os
import re
import signal
import sys
import threading

_PACKAGE = os.path.dirname(__file__) + os.sep
_HOUSEKEEPERS = {"troupe-completion", "troupe-joiner", "PythonGCThread"}  # The last is Ray's.
# The kernel's names for an actor's threads that run no user's code: UCX's, Ray's and its gRPC's.
_NATIVE_HOUSEKEEPERS = re.compile(
    rb"async|(client|server)\.poll\d+|worker\.(io|user_obj)|gcs_client_io_s|task_event_buff|"
    rb"event_engine|lifeguard|timer_manager|nexting_thread|grpc.*|(default|resolver)-execut.*|"
    rb"jemalloc_bg_thd"
)


def source_line() -> str:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    name = os.path.basename(frame.f_code.co_filename).encode(errors="replace").decode()
    return f"{name}:{frame.f_lineno}"


def is_alone() -> bool:
    """Whether no other Python code in this process could make a call meanwhile.

    An actor that takes calls while it is in one runs them on threads other than the main one.
    """
    ours = {thread.ident for thread in threading.enumerate() if thread.name in _HOUSEKEEPERS}
    handlers = map(signal.getsignal, signal.valid_signals() - {signal.SIGINT, signal.SIGTERM})
    has_threads = set(sys._current_frames()) - ours != {threading.main_thread().ident}
    return not has_threads and not any(map(callable, handlers))


def could_call(native_id: int, name: bytes) -> bool:
    """Whether that thread might call back into Python while this one waits."""
    ours = {thread.native_id for thread in threading.enumerate() if thread.name in _HOUSEKEEPERS}
    is_known = native_id == threading.get_native_id() or native_id in ours
    return not is_known and not ("ray" in sys.modules and _NATIVE_HOUSEKEEPERS.fullmatch(name))
