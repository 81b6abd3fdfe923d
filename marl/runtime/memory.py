"""Have the C library keep freed memory for the next update."""

from __future__ import annotations

import ctypes
import os
import sys

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # the parameters' numbers in glibc's malloc.h
_MEGABYTE = 2**20


def keep_freed_memory() -> None:
    """By default glibc returns large blocks to the system, so each update faults its pages in again."""
    if sys.platform != "linux" or "CS_GNU_LIBC_VERSION" not in os.confstr_names:
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_MMAP_THRESHOLD, 32 * _MEGABYTE)  # the most that it allows
    mallopt(_TRIM_THRESHOLD, 512 * _MEGABYTE)
    mallopt(_TOP_PAD, 64 * _MEGABYTE)
