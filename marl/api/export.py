"""Export a run's policy. The files are put in place only after they have been read back."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from marl.config.common import Config
from marl.errors import InputError, RunError
from marl.evaluation.naming import FINAL, Checkpoint, located
from marl.evaluation.stored import load_network
from marl.evaluation.trained import load_model
from marl.exports import onnx_model, saved_model, weights_file
from marl.exports.comparison import compare
from marl.exports.description import describe
from marl.files import TEMPORARY, nearest_existing, new_path, publish, write_error
from marl.runtime import onednn_allowed
from marl.runtime.settings import own_settings
from marl.store.code import NETWORK_KEYS, copied_code
from marl.store.folder import RunFolder
from marl_envs import TeamSpec
from marl_envs.loading.names import nearest
from marl_envs.spec import Arrays

if TYPE_CHECKING:
    from marl.networks.agent import AgentNetwork

FORMATS = ("savedmodel", "onnx", "npz")


@dataclass(frozen=True)
class Export:
    """What was written, and the largest difference between its scores and the trainer's."""

    path: Path
    format: str
    difference: float

    def __fspath__(self) -> str:
        return str(self.path)


def export(
    run: str | Path, out: str | Path, format: str | None = None, checkpoint: Checkpoint = FINAL
) -> Export:
    """Export a run's checkpoint."""
    run, checkpoint = located(run, checkpoint)
    folder = RunFolder.existing(run)

    def write(kind: str, path: Path) -> float:
        if kind == "npz":
            return _write_weights(folder.weights(checkpoint)[0], folder.config(), folder.spec(), path)
        with onednn_allowed(folder.config().onednn), _on_the_cpu():
            config, network = load_network(folder, checkpoint)
            with copied_code(folder, config, NETWORK_KEYS):  # an export builds the network again
                return write_policy(config, network, kind, path)

    return _staged(write, out, format)


def export_live(
    config: Config, network: AgentNetwork, weights: Arrays, out: str | Path, format: str | None
) -> Export:
    """Export a network of this process or, as "npz", these `weights`."""

    def write(kind: str, path: Path) -> float:
        if kind == "npz":
            return _write_weights(weights, config, network.spec, path)
        with _on_the_cpu():
            return write_policy(config, network, kind, path)

    return _staged(write, out, format)


def _staged(write: Callable[[str, Path], float], out: str | Path, format: str | None) -> Export:
    kind = _format(format, Path(out))
    one_file = kind == "npz" or Path(out).suffix.lower() == ".onnx"
    path = new_path(out, "--out", folder=not one_file)
    if kind == "onnx":
        onnx_model.check_installed()
        if one_file:
            new_path(path.with_suffix(".json"), "--out")
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(TEMPORARY, ".export-", nearest_existing(target.parent)) as staging:
            staged = Path(staging) / target.name
            if not one_file:
                staged.mkdir()
            difference = write(kind, staged)
            publish(sorted(Path(staging).iterdir()), target.parent)
    except OSError as error:
        raise write_error(path, error) from error
    return Export(path, kind, difference)


def _format(given: str | None, out: Path) -> str:
    implied = out.suffix[1:].lower() if out.suffix[1:].lower() in FORMATS else None
    kind = (given or implied or "savedmodel").lower()
    if kind not in FORMATS:
        raise InputError(f"There is no format '{given}'.{nearest(kind, FORMATS)} Use {', '.join(FORMATS)}.")
    if implied not in (None, kind):
        raise InputError(f"--out {out} does not suit --format {kind}. Change one of them.")
    return kind


def _write_weights(weights: Arrays, config: Config, spec: TeamSpec, path: Path) -> float:
    weights_file.write(path, weights, config, spec)
    read = weights_file.read(path).arrays
    return max(float(np.abs(read[key] - 1.0 * array).max(initial=0)) for key, array in weights.items())


@contextmanager
def _on_the_cpu() -> Iterator[None]:
    """Run on the CPU, since a GPU's TF32 products are too coarse for checking an export."""
    with own_settings():
        import tensorflow as tf

        with tf.device("/CPU:0"):
            yield


def write_policy(config: Config, network: AgentNetwork, kind: str, path: Path) -> float:
    """Write an export, read it back, and give the largest difference between its scores and the network's."""
    network = network.for_export()
    if kind == "onnx":
        onnx_model.write(
            network, describe(config, network), path / onnx_model.IN_FOLDER if path.is_dir() else path
        )
    else:
        saved_model.write(network, describe(config, network), path)
    try:
        return compare(network, load_model(path))
    except Exception as error:
        other = (
            "Use --format savedmodel." if kind == "onnx" else "Build your layers from TensorFlow ops alone."
        )
        cause = getattr(error, "cause", error)
        raise RunError(f"The export failed its check and was not written: {cause}. {other}") from None
