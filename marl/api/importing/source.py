"""Tell what kind of logs a source holds, and import it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from marl.api.importing.columns import Columns
from marl.api.names import named
from marl.data.dataset import DatasetFiles
from marl.data.foreign import is_vault, minari_folder
from marl.errors import InputError
from marl.evaluation.tasks import task_settings
from marl.extras import require
from marl.files import new_path

Names = str | Sequence[str]
_SETTINGS = ("env", "env_args", "team_reward", "record_info")


@dataclass(frozen=True, repr=False)
class Imported:
    """What `marl.import_dataset` gives. It can stand wherever the path of its file can.

    Attributes:
        summary: What was found in the source, as the command prints it.
    """

    path: Path
    episodes: int
    steps: int
    summary: str

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return self.summary


def import_dataset(
    source: str | Path,
    out: str | Path,
    *,
    time: Names = (),
    agent: str | None = None,
    action: Names = (),
    reward: str | None = None,
    episode: str | None = None,
    terminated: str | None = None,
    ignore: Names = (),
    time_format: str | None = None,
    continuous: bool = False,
    skip_bad_rows: bool = False,
    **settings: Any,
) -> Imported:
    """Store logs for the key `dataset`, as `marl-run import` does.

    The keywords from `time` to `terminated` name a table's columns. Each defaults to the column of its own
    name. The other columns are the observation, in their order.

    Args:
        source: A CSV or Parquet table with a row for each agent and time, a Minari dataset's folder or
            id, or the folder of an OG-MARL vault.
        out: A new HDF5 file.
        ignore: Columns to leave out.
        time_format: How times are written, such as "%d/%m/%Y %H:%M", where that is ambiguous.
        continuous: Read actions as amounts, even if they are a few whole numbers.
        skip_bad_rows: Treat a row that cannot be read as missing, and do not refuse the table.
        settings: `env` and `env_args` give the spaces, which are otherwise worked out. `record_info` names
            columns that are numbers for the learner, such as a cost. `team_reward` is as in a run.
    """
    for key in settings:
        if key.partition(".")[0] not in _SETTINGS:
            raise InputError(f"{key} would be ignored by an import. Its keys are: {', '.join(_SETTINGS)}.")
    task = task_settings({}, named({key: value for key, value in settings.items() if value is not None}))
    if task.env_args and not task.env:
        raise InputError("env_args would be ignored without an env. Give --env too.")
    columns = Columns(
        time=_listed(time),
        agent=agent,
        action=_listed(action),
        reward=reward,
        episode=episode,
        terminated=terminated,
        ignore=_listed(ignore),
        time_format=time_format,
        continuous=continuous,
        skip_bad_rows=skip_bad_rows,
    )
    target = new_path(out, "--out")
    path = Path(source).expanduser()
    is_minari = bool(minari_folder(path)) or not (path.exists() or path.suffix)
    if (is_minari or path.is_dir()) and columns != Columns():
        raise InputError(f"{source} is no table, so the options for columns would be ignored. Remove them.")

    if is_minari:
        from marl.api.importing.minari import import_minari

        found = import_minari(path, target, task)
    elif path.is_dir():
        if not is_vault(path):
            inner = ", ".join(str(folder) for folder in sorted(path.iterdir()) if is_vault(folder))
            remedy = f"Give one of: {inner}." if inner else "Give a table, a Minari dataset or a vault."
            raise InputError(f"{source} is a folder with no dataset of its own. {remedy}")
        require("vaults", "Importing a vault", "tensorstore")
        from marl.api.importing.vault import import_vault

        found = import_vault(path, target, task)
    else:
        require("tables", "Importing a table", "pandas", "pyarrow")
        from marl.api.importing.logs import import_table

        found = import_table(path, target, task, columns)

    lengths = DatasetFiles(target).lengths
    sizes = f"{len(lengths):,}, of {lengths.min():,} to {lengths.max():,} steps"
    lines = [f"{name:<14}{text}" for name, text in [*found, ("episodes", sizes)]]
    summary = "\n".join([*lines, f"Wrote {lengths.sum():,} steps to {out}."])
    return Imported(target.absolute(), len(lengths), int(lengths.sum()), summary)


def _listed(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
