"""Which checkpoints a run keeps, and which one is read."""

from __future__ import annotations

import logging
import shlex
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from marl.errors import InputError, RunError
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

    def path(self, step: int) -> Path:
        return self._folder / f"step-{step:012d}.npz"

    def steps(self) -> list[int]:
        """List the steps that have a `step-N.npz`, oldest first."""
        return sorted(int(path.stem.removeprefix("step-")) for path in self.newest_first())

    def last_step(self) -> int | None:
        return max(self.steps(), default=None)

    def write(self, step: int, state: dict[str, Any]) -> None:
        archive.write_state(self.path(step), state)

    def prune(self, newest: int, kept: Collection[int]) -> None:
        """Delete all but the `newest` checkpoints and those of the `kept` steps."""
        for step in self.steps()[:-newest]:
            if step not in kept:
                self.path(step).unlink()

    def write_best(self, weights: Arrays) -> None:
        archive.write_weights(self.best, weights)

    def needed_files(self, newest: int) -> set[str]:
        """Name the replay shards that the `newest` checkpoints refer to. Older checkpoints keep none."""
        needed: set[str] = set()
        for path in self.newest_first()[:newest]:
            with suppress(RunError):  # a damaged checkpoint needs nothing
                needed.update(archive.read_state(path, only="files"))
        return needed

    def restore(self, restore: Callable[[dict[str, Any], str], None]) -> bool:
        """Call `restore` with the newest undamaged checkpoint. Return False if there is no checkpoint.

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
                "from a copy, or start a new run from the weights with "
                f"init_from={shlex.quote(str(self._folder.parent))}."
            )
        return False

    def weights(self, which: str = "last") -> tuple[Arrays, Path]:
        """Read the weights of the `last` or `best` checkpoint, with its path. The run may be live."""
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
