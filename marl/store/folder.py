"""The files of a run, and the lock that keeps a second trainer out."""

from __future__ import annotations

import errno
import itertools
import logging
import os
import platform
import re
import shlex
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

import marl
from marl.algorithms import parse_config
from marl.config import yaml_file
from marl.config.common import Config
from marl.config.sources import read_config
from marl.config.yaml_file import Document
from marl.data.ranges import Ranges
from marl.errors import InputError
from marl.files import TEMPORARY, final_name, nearest_existing, read_json, write_json, write_text
from marl.store import archive
from marl.store.checkpoints import Checkpoints
from marl.store.migrate import FORMAT_VERSION, upgraded_record, upgraded_settings
from marl_envs import TeamSpec
from marl_envs.spec import Arrays

log = logging.getLogger("marl")

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_LOCK = ".lock"
_SECONDS_FOR_STATUS = 0.1  # `is_held` takes a free lock for a moment, which must not turn a trainer away
_NOTING = threading.RLock()  # a warning may come from any thread
_PACKAGES = ("tensorflow", "keras", "numpy", "gymnasium", "pettingzoo", "mpe2", "h5py")


class RunFolder:
    """A run's files. With a `side`, it reads a run with `teams` as if that side had been trained alone."""

    def __init__(self, path: str | Path, side: int | None = None) -> None:
        self._side = side
        self.path = Path(path).expanduser()
        self.config_file = self.path / "config.yaml"
        self.record_file = self.path / "run.json"
        self.metrics_file = self.path / "metrics.jsonl"
        self.checkpoints = self.path / "checkpoints"
        self.replay = self.path / "replay"
        self.tensorboard = self.path / "tensorboard"
        self.code = self.path / "code"
        self.pool = self.path / "pool"
        self.curve = self.path / "curve.png"

    @property
    def resume_command(self) -> str:
        return f"marl-run resume {shlex.quote(str(self.path))}"

    def of_side(self, side: int) -> RunFolder:
        """Return the run as that of the side with this index in `teams`, for reading."""
        return RunFolder(self.path, side)

    def of_agent(self, agent: str) -> RunFolder:
        """Return the run as that of the side that has this agent, if it has `teams`."""
        others = map(self.of_side, range(1, 1 + len(self.record().get("teams", ()))))
        return next((side for side in others if agent in side.spec().agents), self)

    def exists(self) -> bool:
        return self.record_file.is_file()

    @classmethod
    def existing(cls, path: str | Path) -> RunFolder:
        folder = cls(path)
        if not folder.exists():
            problem = "has no run.json" if folder.path.exists() else "does not exist"
            raise InputError(f"{path} is not a run folder: it {problem}. Give the folder that `train` wrote.")
        folder.record()
        return folder

    @classmethod
    @contextmanager
    def claimed(cls, path: str | Path | None, config: Config) -> Iterator[RunFolder]:
        """Lock an empty folder for a new run. If the block fails before training begins, leave nothing."""
        wanted = Path("runs/_") if path is None else cls(path).path
        there = nearest_existing(wanted.absolute())
        folder = cls(_reserve(config) if path is None else path)
        absolute = folder.path.absolute()
        made = [place for place in (absolute, *absolute.parents) if there in place.parents]
        folder._check_vacant()
        with folder.locked():
            folder._check_vacant()
            try:
                yield folder
            except BaseException:
                if not folder.exists() or folder.status == "starting":
                    folder._undo(made)
                raise

    def _check_vacant(self) -> None:
        if os.path.lexists(self.record_file):
            raise InputError(
                f"{self.path} already holds a run, which is never overwritten. "
                f"Choose another --out, or go on with `{self.resume_command}`."
            )
        names = {entry.name for entry in self.path.glob("*")}
        names = {final_name(name) + TEMPORARY * name.endswith(TEMPORARY) for name in names}
        # What a trainer leaves if it is killed while it creates the folder.
        remains = {_LOCK, "config.yaml", f"config.yaml{TEMPORARY}", f"run.json{TEMPORARY}"}
        if self.path.is_file() or (names and not {_LOCK} <= names <= remains):
            raise InputError(f"{self.path} exists and is not an empty folder. Choose another --out.")

    def _undo(self, made: list[Path]) -> None:
        for folder in (self.replay, self.checkpoints, self.tensorboard, self.code, self.pool):
            shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            for file in (self.record_file, self.config_file, self.metrics_file, self.path / _LOCK):
                file.unlink(missing_ok=True)
            for folder in made:
                folder.rmdir()

    @contextmanager
    def locked(self, wait_seconds: float = 0) -> Iterator[None]:
        """Lock the folder, creating it if need be. The OS releases the lock however the process ends."""
        lock = filelock.FileLock(self.path / _LOCK, preserve_lock_file=True)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(max(wait_seconds, _SECONDS_FOR_STATUS))
        except filelock.Timeout:
            raise InputError(
                f"Another process is training in {self.path}. Wait for it, or stop it first."
            ) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise InputError(
                    f"Cannot write to {self.path}: {error.strerror}. Choose another folder."
                ) from None
            log.warning(
                f"The file system of {self.path} has no locks. Make sure that only one process uses it."
            )
        try:
            yield
        finally:
            lock.release()

    def is_held(self) -> bool | None:
        """Tell whether a process holds the folder's lock. Return None if the file system cannot tell."""
        lock = self.path / _LOCK
        try:
            with lock.open("rb+" if os.access(lock, os.W_OK) else "rb") as file:  # NFS locks only for writers
                return not filelock.lock_descriptor(file.fileno(), blocking=False)  # closing lets go
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError:
            return None

    def create(self, config: Config, spec: TeamSpec, given_keys: Sequence[str] = ()) -> None:
        """Write a new run's settings and record. `given_keys` are the keys that its command gave."""
        versions = {"marl-run": marl.__version__, "python": platform.python_version()}
        for package in _PACKAGES:
            with suppress(metadata.PackageNotFoundError):
                versions[package] = metadata.version(package)
        record = {
            "format_version": FORMAT_VERSION,
            "created_in_format": FORMAT_VERSION,
            "status": "starting",
            "given_keys": list(given_keys),
            "team_reward": config.team_reward,
            "state_source": spec.state_source,
            "versions": versions,
            "env_spec": spec.to_json(),
        }
        write_json(self.record_file, record | {"last_config_key": self._write_config(config)})

    def write_config(self, config: Config) -> None:
        """Replace the settings of a run that exists."""
        self.note(last_config_key=self._write_config(config))

    def _write_config(self, config: Config) -> str:
        values = config.model_dump()
        values = {key: values[key] for key in ("algo", "env")} | values
        write_text(self.config_file, yaml_file.dump(values))
        return _last_key(values)

    @property
    def status(self) -> str | None:
        """One of starting, running (also after a kill), interrupted, failed, stopped and finished."""
        return self.record().get("status")

    def set_status(self, status: str) -> None:
        self.note(status=status)

    def note(self, **entries: Any) -> None:
        with _NOTING:
            write_json(self.record_file, self.record() | entries)

    @property
    def warnings(self) -> list[str]:
        """The warnings that the run has recorded."""
        return list(self.record().get("warnings", []))

    def keep_warnings(self, texts: list[str]) -> None:
        """Add to `warnings` those of `texts` that it lacks."""
        with _NOTING:
            if texts:
                self.note(warnings=list(dict.fromkeys([*self.warnings, *texts])))

    def record(self) -> dict[str, Any]:
        record = upgraded_record(read_json(self.record_file, FORMAT_VERSION), self.path)
        return record | {"observation_ranges": []} | record["teams"][self._side - 1] if self._side else record

    def checkpoint_files(self) -> dict[int, Path]:
        """Map each step whose weights the run holds to its file, oldest first."""
        checkpoints = Checkpoints(self.checkpoints)
        files = {step: checkpoints.path(step) for step in checkpoints.steps()}
        best_step = self.record().get("best_step")
        if best_step is not None and checkpoints.best.exists():
            files.setdefault(best_step, checkpoints.best)
        return dict(sorted(files.items()))

    def weights(self, checkpoint: str | int = "final") -> tuple[Arrays, Path]:
        """Read the trained weights of a checkpoint, and give them with its file. The run may be live.

        `checkpoint` is "final", "last", "best" or a step, which may be text. A run with `teams` gives those
        of one side, by default the first.
        """
        arrays, path = self._all_weights(checkpoint)
        prefix = f"teams/{self._side - 1}/" if self._side else ""
        own = {name.removeprefix(prefix): x for name, x in arrays.items() if name.startswith(prefix)}
        return {name: x for name, x in own.items() if not name.startswith("teams/")}, path

    def _all_weights(self, checkpoint: str | int) -> tuple[Arrays, Path]:
        if checkpoint == "final":
            final = self.record().get("final", {})
            for text in final.get("warnings", []):
                log.warning(f"{self.path}: {text}")
            checkpoint = "last" if final.get("step") is None else final["step"]
        if checkpoint in ("last", "best"):
            return Checkpoints(self.checkpoints).weights(str(checkpoint))
        files = self.checkpoint_files()
        path = files.get(_step_of(checkpoint))
        if path is None:
            steps = ", ".join(map(str, files)) or "none yet"
            raise InputError(
                f"{self.path} has no checkpoint '{checkpoint}'. Use final, last, best or one of its steps: "
                f"{steps}. With `keep_checkpoints: all` a run keeps every one."
            )
        return archive.read_weights(path), path

    def keep_checkpoint(self, step: int) -> None:
        """Protect the checkpoint of this step from pruning, however many later ones there are."""
        checkpoints = Checkpoints(self.checkpoints)
        if self.checkpoint_files().get(step) == checkpoints.best:
            archive.write_weights(checkpoints.path(step), archive.read_weights(checkpoints.best))
        self.note(kept_steps=sorted({step, *self.record().get("kept_steps", [])}))

    def config(self, imports: bool = False) -> Config:
        """Read the run's settings, and refuse a file that is cut short. `imports` is as in `parse_config`."""
        if not self.config_file.is_file():
            raise InputError(f"{self.config_file} is missing. Restore it from a copy.")
        document = read_settings(self.config_file)
        last = self.record()["last_config_key"]
        if not _has_key(document.values, last):  # the missing keys would silently take their defaults
            raise InputError(
                f"{self.config_file} is damaged: it is cut short, and lacks its last key, {last}. "
                "Restore it from a copy."
            )
        config = parse_config(document, imports=imports)
        return config if self._side is None else config.replaced(team=config.sides[self._side])

    def ranges(self) -> Ranges:
        """Read the range of each reading in training, up to the last checkpoint."""
        return list(self.record().get("observation_ranges", []))

    def spec(self) -> TeamSpec:
        try:
            return TeamSpec.from_json(self.record()["env_spec"])
        except (KeyError, TypeError):
            raise InputError(
                f"{self.record_file} is damaged: its env_spec is incomplete. Restore it from a copy."
            ) from None


def read_settings(source: str | Path) -> Document:
    """Read a user's config file, a shipped config by its name, or a run's `config.yaml` of any format."""
    document = read_config(source)
    run = RunFolder(Path(source).parent)
    record: dict[str, Any] = {}
    if Path(source).name == run.config_file.name:
        with suppress(InputError):  # the folder is not a run's
            record = run.record()
    agents = record.get("env_spec", {}).get("agents", ())
    return Document(
        upgraded_settings(document.values, record.get("created_in_format"), agents), document.places
    )


def _last_key(values: dict[str, Any]) -> str:
    """Find the dotted key on the last line of a file with these settings. A user's arguments are one key."""
    key, value = list(values.items())[-1]
    is_section = isinstance(value, dict) and value and not key.endswith("_args")
    return f"{key}.{_last_key(value)}" if is_section else key


def _has_key(values: Any, dotted: str) -> bool:
    key, _, inner = dotted.partition(".")
    return isinstance(values, dict) and key in values and (not inner or _has_key(values[key], inner))


def _step_of(checkpoint: str | int) -> int:
    """Read a step such as 20000, "20_000", "20,000" or "2e4". Anything else gives -1, which no run has."""
    try:
        step = float(str(checkpoint).replace(",", ""))
    except ValueError:
        return -1
    return int(step) if step.is_integer() else -1


def _reserve(config: Config) -> Path:
    """Make a folder under `runs/` with a name that no run has, even one that starts at the same moment."""
    task = re.split(r"[/\\]", config.env or "dataset")[-1]
    method = config.algo.rpartition(":")[2]
    name = f"runs/{method}-{re.sub(r'[^A-Za-z0-9_.]+', '-', task).strip('-')}-seed{config.seed}"
    path = Path(name)
    numbers = itertools.count(2)
    while True:
        try:
            path.mkdir(parents=True)
            return path
        except OSError as error:
            if not os.path.lexists(path):
                raise InputError(f"Cannot write to {path}: {error.strerror}. Choose an --out.") from None
        path = Path(f"{name}-{next(numbers)}")
