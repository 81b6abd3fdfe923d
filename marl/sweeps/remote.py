"""A sweep's run on a node of a Ray cluster. It trains in a scratch folder, which the sweep mirrors."""

from __future__ import annotations

import os
import queue
import threading
import time
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from marl.config import yaml_file
from marl.errors import EnvError, InputError, RunError, one_line
from marl.runners.ray.bundle import CodeBundle
from marl.runners.ray.remote_object import RayError, RemoteObject, get, is_ready, put
from marl.store.code import copies_of
from marl.store.folder import RunFolder
from marl.sweeps import job, mirror
from marl.training.callbacks import Watcher
from marl.training.paths import absolute_paths, data_paths
from marl.training.signals import Stopped

_PLACEMENTS = 4  # with no new checkpoint, so that a run which crashes its process is given up
_SECONDS_BETWEEN_COPIES = 2.0
_FILES_AT_ONCE = 16


class RemoteJob:
    """A sweep job on a node. If that is lost, the run goes on elsewhere from its last checkpoint here."""

    def __init__(self, arguments: dict[str, Any], log: Path) -> None:
        self._run = RunFolder(arguments["out"])
        self._log = log
        self._settings = absolute_paths(arguments["settings"])
        self._rivals = arguments["rivals"]
        own = copies_of(self._run) if self._run.exists() else []
        self._bundle = CodeBundle.pack(self._settings, data_paths(self._settings), own)
        self._lock = ExitStack()
        self._lock.enter_context(self._run.locked())
        self._placements = 0
        self._has_news = False
        self._interrupted = False
        self._ended = False
        self._failure = ""
        self._place()

    def has_ended(self) -> bool:
        while not self._ended and is_ready(self._news):
            self._read_news()
        return self._ended

    def failure(self) -> str | None:
        while not self._ended:
            self._read_news()
        return self._failure or None

    def interrupt(self) -> None:
        self._interrupted = True
        self._node.call("interrupt")
        self._ended |= not self._has_news  # it may be waiting for room, and has nothing to save

    def close(self) -> None:
        if self._has_news:
            is_ready(self._node.call("close"), seconds=3)
        self._node.kill()
        self._lock.close()

    def _place(self) -> None:
        self._placements += 1
        self._has_news = False
        self._node = RemoteObject(_Node)
        names = mirror.files_of(self._run.path) if self._run.exists() else ()
        earlier = {name: put((self._run.path / name).read_bytes()) for name in names}
        self._news = self._node.call("begin", self._bundle, earlier, self._settings, self._rivals)

    def _read_news(self) -> None:
        try:
            changes, printed, outcome = get(self._news)
        except RayError as error:
            if isinstance(cause := getattr(error, "cause", None), InputError):
                self._ended = True
                self._failure = str(cause)
            else:
                self._lost(error)
            return
        for name, content in changes:
            mirror.apply(self._run.path, name, content)
            if name.startswith("checkpoints/step-"):
                self._placements = 1
        self._note(printed)
        self._has_news = True
        self._ended = outcome is not None
        self._failure = outcome or ""
        self._news = None if self._ended else self._node.call("news")

    def _lost(self, error: RayError) -> None:
        self._note(f"\nThe run's process on the cluster was lost. Ray says: {error}\n".encode())
        self._node.kill()
        if self._placements < _PLACEMENTS and not self._interrupted:
            self._place()
        else:
            self._ended = True
            self._has_news = False
            self._failure = f"Its process on the cluster failed {self._placements} times."

    def _note(self, printed: bytes) -> None:
        with self._log.open("ab") as file:
            file.write(printed)


News = tuple[list[mirror.Change], bytes, str | None]  # and what was printed, and at the end the failure or ""


class _Node:
    """Trains on a thread, which hands over its files between rounds and waits if the sweep falls behind."""

    def __init__(self) -> None:
        self._outbox: queue.Queue[mirror.Change | str] = queue.Queue(_FILES_AT_ONCE)
        self._stop = threading.Event()
        self._copied_at = 0.0

    def begin(
        self, bundle: CodeBundle, earlier: dict[str, Any], settings: dict[str, Any], rivals: Any
    ) -> News:
        self._files = bundle.unpack()
        self._run = run = RunFolder(self._files.scratch / "run")
        for name, reference in earlier.items():
            mirror.apply(run.path, name, get(reference))
        if earlier:
            config = self._files.relocated(yaml_file.read_mapping(run.config_file).values)
            run.config_file.write_text(yaml_file.dump(config), encoding="utf-8")
            run.note(code_origins=self._files.relocated(run.record().get("code_origins", {})))
        self._mirror = mirror.Mirror(run.path)
        log = self._files.scratch / "log"
        with log.open("ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        self._printed = log.open("rb")
        threading.Thread(
            target=self._train, args=(self._files.relocated(settings), rivals), daemon=True
        ).start()
        return [], b"", None

    def news(self) -> News:
        changes: list[mirror.Change] = []
        outcome = None
        with suppress(queue.Empty):
            while outcome is None and len(changes) < _FILES_AT_ONCE:
                item = self._outbox.get(timeout=0.05 if changes else 0.5)
                if isinstance(item, str):
                    outcome = item
                else:
                    changes.append(item)
        return changes, self._printed.read(), outcome

    def interrupt(self) -> None:
        self._stop.set()

    def close(self) -> None:
        self._files.close()

    def _train(self, settings: dict[str, Any], rivals: Any) -> None:
        failure = ""
        try:
            job.train(str(self._run.path), settings, rivals, Watcher(self._watch))
        except (InputError, EnvError, RunError) as error:
            failure = str(error).replace(self._files.root, "")
        except BaseException as error:
            if not self._stop.is_set():
                traceback.print_exc()
            failure = f"{type(error).__name__}." if not isinstance(error, Exception) else one_line(error)
        self._copy(last=True)
        self._outbox.put(failure)

    def _watch(self) -> None:
        if self._stop.is_set():
            raise Stopped
        if time.monotonic() - self._copied_at > _SECONDS_BETWEEN_COPIES:
            self._copy()

    def _copy(self, last: bool = False) -> None:
        for name, content in self._mirror.changes(last):
            if name in ("config.yaml", "run.json") and content:  # with the paths of the sweep's own machine
                content = content.replace(self._files.root.encode(), b"")
            self._outbox.put((name, content))
        self._copied_at = time.monotonic()
