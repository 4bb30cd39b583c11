"""What a report of a deadlock needs to know of the thread that is waiting."""

import os
import signal
import sys
import threading

_PACKAGE = os.path.dirname(__file__) + os.sep
_HOUSEKEEPERS = {"troupe-attendant", "PythonGCThread"}  # The second is Ray's.


def source_line() -> str:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    name = os.path.basename(frame.f_code.co_filename).encode(errors="replace").decode()
    return f"{name}:{frame.f_lineno}"


def is_alone() -> bool:
    """Whether nothing else in this process could make a call meanwhile.

    An actor that takes calls while it is in one runs them on threads other than the main one.
    """
    ours = {thread.ident for thread in threading.enumerate() if thread.name in _HOUSEKEEPERS}
    handlers = map(signal.getsignal, signal.valid_signals() - {signal.SIGINT, signal.SIGTERM})
    has_threads = set(sys._current_frames()) - ours != {threading.main_thread().ident}
    return not has_threads and not any(map(callable, handlers))
