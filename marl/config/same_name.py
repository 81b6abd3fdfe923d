"""Tell whether two names stand for one env or part, which therefore takes the same arguments."""

from __future__ import annotations

import re
from pathlib import Path

from marl_envs.loading.resolve import is_user_code


def is_same(old: str, new: str) -> bool:
    """Tell whether two names mean the same env or plug-in.

    Another spelling, version or location counts as the same, as do a `fast/` twin and its original.
    """
    old = old.strip().rstrip("'")  # a class that a notebook has defined again gains a prime
    new = new.strip().rstrip("'")
    if old == new:
        return True
    if is_user_code(old) and is_user_code(new):
        return _is_same_code(old, new)
    ids = [re.sub(r"[-_]v\d+$", "", name.lower()) for name in (old, new)]
    if any(name.startswith("fast/") for name in ids):
        ids = [re.sub(r"^(fast/|mpe/|jaxmarl:)", "", name) for name in ids]
    return ids[0] == ids[1]


def _is_same_code(old: str, new: str) -> bool:
    sources, attributes = zip(*(name.rpartition(":")[::2] for name in (old, new)), strict=True)
    if attributes[0] != attributes[1]:
        return False
    files = [Path(source).expanduser() for source in sources]
    if all(file.is_file() for file in files):
        return files[0].samefile(files[1])
    # A file may have been moved, or be named as a module.
    modules = {Path(source).name.removesuffix(".py").rpartition(".")[2] for source in sources}
    return len(modules) == 1 or "__main__" in modules
