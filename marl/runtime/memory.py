"""Have the C library keep freed memory for the next update."""

from __future__ import annotations

import ctypes
import os
import sys

# The parameters' numbers in glibc's malloc.h.
_LARGEST_FAST = 1
_TRIM_THRESHOLD = -1
_TOP_PAD = -2
_MMAP_THRESHOLD = -3
_MEGABYTE = 2**20


def keep_freed_memory() -> None:
    """Stop glibc from returning large blocks to the system, which each update would fault in again."""
    if sys.platform != "linux" or "CS_GNU_LIBC_VERSION" not in os.confstr_names:
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_MMAP_THRESHOLD, 32 * _MEGABYTE)  # the most that glibc allows before 2.35
    mallopt(_MMAP_THRESHOLD, 64 * _MEGABYTE)  # the most that a thread's heap holds
    mallopt(_TRIM_THRESHOLD, 512 * _MEGABYTE)
    mallopt(_LARGEST_FAST, 0)  # each large tensor would have all the small blocks merged again
    mallopt(_TOP_PAD, 64 * _MEGABYTE)
