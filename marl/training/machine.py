"""What a run's last digits depend on besides its settings, as `run.json` records it under "runtime"."""

from __future__ import annotations

from typing import Any

from marl.runtime.devices import device_name
from marl.runtime.private import uses_onednn
from marl.store.folder import RunFolder


def describe_runtime(kernels: str) -> dict[str, Any]:
    """Describe the update's `kernels` with their CPU form, and the threads, oneDNN setting and device."""
    import tensorflow as tf

    from marl.kernels.native import library

    threads = tf.config.threading.get_intra_op_parallelism_threads()
    runtime = {"kernels": kernels, "threads": threads, "onednn": uses_onednn(), "device": device_name()}
    return runtime | ({"cpu_form": library.load().form} if kernels == "native" else {})


def record_runtime(folder: RunFolder, now: dict[str, Any]) -> list[str]:
    """Record the runtime that a run begins with. Later, give a warning if `now` is another."""
    before = folder.record().get("runtime")
    if before is None:
        folder.note(runtime=now)
        return []
    changes = [
        f"{key} was {before[key]}, and is {now[key]}" for key in now if before.get(key, now[key]) != now[key]
    ]
    if not changes:
        return []
    return [f"The run will differ from an unbroken one, at first in its last digits: {'; '.join(changes)}."]
