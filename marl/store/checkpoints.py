"""Which checkpoints a run keeps, and which one is read."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from marl.errors import InputError, RunError
from marl.files import TEMPORARY
from marl.store import archive
from marl_envs.spec import Arrays

log = logging.getLogger("marl")


class Checkpoints:
    """`step-N.npz` holds the whole state of a run. `best.npz` holds the weights that evaluated best."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.best = folder / "best.npz"

    def newest_first(self) -> list[Path]:
        return sorted(self._folder.glob(f"step-{'[0-9]' * 12}.npz"), reverse=True)

    def last_step(self) -> int | None:
        return next((int(path.stem.removeprefix("step-")) for path in self.newest_first()), None)

    def write(self, step: int, state: dict[str, Any], keep: int) -> None:
        archive.write_state(self._folder / f"step-{step:012d}.npz", state)
        for path in [*self.newest_first()[keep:], *self._folder.glob(f"*{TEMPORARY}")]:
            path.unlink()

    def write_best(self, weights: Arrays) -> None:
        archive.write_weights(self.best, weights)

    def needed_files(self) -> set[str]:
        """The replay shards that the kept checkpoints refer to."""
        needed: set[str] = set()
        for path in self.newest_first():
            with suppress(RunError):  # a damaged checkpoint needs nothing
                needed.update(archive.read_state(path, only="files"))
        return needed

    def restore(self, restore: Callable[[dict[str, Any], str], None]) -> bool:
        """Hand `restore` the newest checkpoint that is whole. False if there is none at all.

        Newer, damaged ones are set aside under another name, so that the run can write them anew.
        """
        failures: dict[Path, RunError] = {}
        for path in self.newest_first():
            try:
                restore(archive.read_state(path), str(path))
            except RunError as error:
                failures[path] = error
                continue
            for damaged, cause in failures.items():
                log.warning(f"{cause} Going back from {damaged.name} to {path.name}.")
                damaged.replace(damaged.with_suffix(".damaged"))
            return True
        if failures:
            raise RunError(
                f"{next(iter(failures.values()))} No earlier checkpoint is whole either. Restore the file "
                f"from a copy, or start a new run from the weights with init_from={self._folder.parent}."
            )
        return False

    def weights(self, which: str = "last") -> tuple[Arrays, Path]:
        """The trained weights of the `last` or `best` checkpoint, and its path. The run may be live."""
        if which not in ("last", "best"):
            raise InputError(f"There is no checkpoint '{which}'. Use 'last' or 'best'.")
        failure = None
        for _ in range(3):  # a live run may delete what was just listed
            for path in [self.best] if which == "best" else self.newest_first():
                try:
                    weights = archive.read_weights(path)
                except FileNotFoundError:
                    continue
                except RunError as error:
                    failure = failure or error
                    continue
                if failure:
                    log.warning(f"{failure} Using {path.name} instead.")
                return weights, path
        raise failure or InputError(
            f"{self._folder.parent} has no {'best ' * (which == 'best')}checkpoint yet. "
            "Wait for its first one, or resume the run."
        )
