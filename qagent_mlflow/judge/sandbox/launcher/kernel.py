"""System calls that Python has no function for."""

import ctypes
import os

_LIBC = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: object) -> int:
    """Make a system call. Bytes and ctypes arrays are passed as pointers."""
    values = [ctypes.c_ulong(value) if isinstance(value, int) else value for value in arguments]
    if (result := getattr(_LIBC, function)(*values)) < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}({arguments[0]!r}, ...) failed: {os.strerror(number)}")
    return int(result)
