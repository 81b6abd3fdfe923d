"""Copy a live run folder elsewhere, in an order that leaves the copy fit to resume at every moment."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from marl.files import TEMPORARY, atomic

Change = tuple[str, bytes | None]  # a path within the run, and its content or None for a deletion


def files_of(folder: Path) -> dict[str, tuple[int, int]]:
    """Map each file of a run to its size and modification time."""
    paths = (p for p in folder.rglob("*") if p.is_file() and not p.name.endswith((TEMPORARY, ".lock")))
    stats = ((path.relative_to(folder), path.stat()) for path in paths)
    return {p.as_posix(): (stat.st_size, stat.st_mtime_ns) for p, stat in stats if p.parts[0] != "wandb"}


class Mirror:
    """Tells what has changed in `folder`. Ask only while nothing writes to it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sent = files_of(folder)

    def changes(self, last: bool = False) -> Iterator[Change]:
        """Yield the files that changed since the last call. `last` says that the run has ended."""
        now = files_of(self._folder)
        changed = [name for name in now | self._sent if now.get(name) != self._sent.get(name)]
        if not last and not any(name.startswith("checkpoints/step-") for name in changed):
            changed = [name for name in changed if not name.startswith("replay/")]  # no checkpoint needs it

        def rank(name: str) -> int:
            """Order a file after those that it refers to. An ended run's record goes last of all."""
            if name not in now:
                return 6 if name.startswith("checkpoints/") else 7
            if name == "run.json":
                return 8 if last else 1
            if name == "config.yaml":
                return 0
            if name.endswith(".h5"):
                return 2
            return 4 if ".npz" in name else 3

        for name in sorted(changed, key=rank):
            yield name, (self._folder / name).read_bytes() if name in now else None
            self._sent.pop(name, None)
            if name in now:
                self._sent[name] = now[name]


def apply(folder: Path, name: str, content: bytes | None) -> None:
    """Make one change to the copy in `folder`."""
    if content is None:
        (folder / name).unlink(missing_ok=True)
        return
    with atomic(folder / name) as temporary:
        temporary.write_bytes(content)
