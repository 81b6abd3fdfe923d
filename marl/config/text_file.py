"""Turn a file that a user saved into text."""

from __future__ import annotations

import math

from charset_normalizer import from_bytes

_USUAL = ["utf_8", "utf_16", "utf_32", "cp1252"]
_WITH_ZERO_BYTES = ["utf_32", "utf_16_le", "utf_16_be"]  # UTF-16 is only known by these, if it has no BOM


def decode(raw: bytes) -> str:
    """Read UTF-8, UTF-16, UTF-32 or Windows-1252. Raise a ValueError for anything else."""
    encodings = _WITH_ZERO_BYTES if b"\0" in raw[:2] else _USUAL
    matches = from_bytes(raw, cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False)
    if not matches:
        raise ValueError("the text is in an unknown encoding. Save the file as UTF-8.")
    # The library ranks by likeness to prose, and would read the UTF-8 of `a: ±` as `a: Â±`.
    return str(max(matches, key=lambda match: (match.bom, "utf_8" in match.could_be_from_charset)))
