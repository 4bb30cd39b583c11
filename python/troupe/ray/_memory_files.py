"""Files that exist only in memory."""

import ctypes
import os

_MFD_CLOEXEC = 0x1


def create_memory_file(name: bytes, flags: int = 0) -> int:
    # From the C library: conda's Pythons are built for one so old that `os` lacks this call.
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name, _MFD_CLOEXEC | flags)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
