"""A run's own copies of the runs and exports in its pools and `baseline`, so that it goes on without those.

The copies are in `pool/N/`. `run.json` has `pool`, which maps each name in the config to its copy.
A rule is kept with the run's code.
"""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from marl.config.keys import TaskSettings
from marl.config.pools import POOL_KEYS
from marl.files import write_error, write_json
from marl.store import archive
from marl.store.checkpoints import Checkpoints
from marl.store.folder import RunFolder

Task = TypeVar("Task", bound=TaskSettings)


def keep_policies(folder: RunFolder, sources: Mapping[str, tuple[Path, str | int]]) -> None:
    """Copy into the run those policies that it lacks. `sources` maps a name to its path and checkpoint."""
    kept = dict(folder.record().get("pool", {}))
    for name, (path, checkpoint) in sources.items():
        if name in kept:
            continue
        place = folder.pool / str(len(kept))
        shutil.rmtree(place, ignore_errors=True)  # what a kill left
        try:
            copy = _copy(path, checkpoint, place)
        except OSError as error:
            raise write_error(place, error) from error
        kept[name] = copy.relative_to(folder.path).as_posix()
        folder.note(pool=kept)


def kept_policies(folder: RunFolder) -> dict[str, str]:
    """Map the name of each policy that the run has copied to the path of the copy."""
    kept = folder.record().get("pool", {}) if folder.exists() else {}
    return {name: str(folder.path.absolute() / place) for name, place in kept.items()}


def with_own_policies(task: Task, folder: RunFolder) -> Task:
    """Replace the names in the task's pools by the run's copies, where it has any."""
    kept = kept_policies(folder)

    def own(name: str) -> str:
        return kept.get(name, name)

    pools = {key: getattr(task, key) for key in POOL_KEYS} if kept else {}
    return task.replaced(**{k: own(v) if isinstance(v, str) else list(map(own, v)) for k, v in pools.items()})


def _copy(path: Path, checkpoint: str | int, place: Path) -> Path:
    run = RunFolder(path)
    place.mkdir(parents=True, exist_ok=True)
    if path.is_file() and (path.parent / "saved_model.pb").exists():  # the actor's code, in an export
        return _copy(path.parent, checkpoint, place) / path.name
    if path.is_file():
        for file in filter(Path.is_file, {path, Path(str(path).replace(".actor.py", ".onnx"))}):
            shutil.copyfile(file, place / file.name)
        return place / path.name
    if not run.exists():
        return Path(shutil.copytree(path, place, dirs_exist_ok=True))
    copy = RunFolder(place)
    _, file = run.weights(checkpoint)
    step = next((step for step, own in run.checkpoint_files().items() if own == file), 0)
    archive.write_weights(Checkpoints(copy.checkpoints).path(step), archive.read_weights(file))
    shutil.copyfile(run.config_file, copy.config_file)
    if run.code.is_dir():
        shutil.copytree(run.code, copy.code)
    record = {key: value for key, value in run.record().items() if key not in ("final", "best_step", "pool")}
    write_json(copy.record_file, record)
    return place
