"""Export a run's policy. The files are put in place only after they have been read back."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from marl.agents.building import actor_class
from marl.algorithms import method_of
from marl.config.common import Config
from marl.config.objects import class_name
from marl.data.ranges import Ranges
from marl.errors import InputError, RunError
from marl.evaluation.naming import FINAL, Checkpoint, located
from marl.evaluation.stored import load_network
from marl.evaluation.trained import load_export, load_model
from marl.exports import onnx_model, own_actor, saved_model, weights_file
from marl.exports.comparison import compare
from marl.exports.description import describe
from marl.files import TEMPORARY, nearest_existing, new_path, publish, write_error
from marl.parts import cause
from marl.runtime import onednn_allowed
from marl.runtime.settings import own_settings
from marl.store.code import NETWORK_KEYS, copied_code
from marl.store.folder import RunFolder
from marl_envs import TeamSpec
from marl_envs.loading.names import nearest
from marl_envs.spec import Arrays

if TYPE_CHECKING:
    from marl.networks.agent import AgentNetwork

log = logging.getLogger("marl")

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
    run: str | Path,
    out: str | Path,
    format: str | None = None,
    checkpoint: Checkpoint = FINAL,
    team: str | None = None,
) -> Export:
    """Export a run's checkpoint or, of a run with `teams`, that of the side `team`."""
    run, checkpoint = located(run, checkpoint)
    folder = _side_of(RunFolder.existing(run), team)

    def write(kind: str, path: Path) -> float:
        if kind == "npz":
            return _write_weights(folder.weights(checkpoint)[0], folder.config(), folder.spec(), path)
        with onednn_allowed(folder.config().onednn), _on_the_cpu():
            config, network = load_network(folder, checkpoint)
            with copied_code(folder, config, NETWORK_KEYS):  # an export builds the network again
                return write_policy(config, network, kind, path, folder.ranges())

    written = _staged(write, out, format)
    if written.format != "npz" and (wrappers := folder.config().wrappers):
        log.warning(
            f"The export does not hold the wrappers {', '.join(map(class_name, wrappers))}. Its policy takes "
            "observations as they give them, and gives actions as they take them."
        )
    if written.format != "npz" and folder.spec().advised:
        log.warning(
            f"The export corrects the rule {folder.config().baseline}, and does not hold it. Pass that rule "
            "when you serve it: marl.load_policy(path, baseline=rule)."
        )
    return written


def _side_of(run: RunFolder, team: str | None) -> RunFolder:
    names = [side[0] for side in run.config().sides]
    if team in names:
        return run.of_side(names.index(team))
    if names:
        raise InputError(
            f"{run.path} has `teams`, and an export holds one. Give --team {' or '.join(names)}."
        )
    if team is not None:
        raise InputError(f"--team would be ignored, since {run.path} has no `teams`. Leave it out.")
    return run


def export_live(
    config: Config,
    network: AgentNetwork,
    weights: Arrays,
    ranges: Ranges,
    out: str | Path,
    format: str | None,
) -> Export:
    """Export a network of this process or, as "npz", these `weights`."""

    def write(kind: str, path: Path) -> float:
        if kind == "npz":
            return _write_weights(weights, config, network.spec, path)
        with _on_the_cpu():
            return write_policy(config, network, kind, path, ranges)

    return _staged(write, out, format)


def _staged(write: Callable[[str, Path], float], out: str | Path, format: str | None) -> Export:
    kind = _format(format, Path(out))
    one_file = kind == "npz" or Path(out).suffix.lower() == ".onnx"
    path = new_path(out, "--out", folder=not one_file)
    if kind == "onnx":
        onnx_model.check_installed()
        if one_file:
            new_path(path.with_suffix(".json"), "--out")
            new_path(own_actor.code_file(path), "--out")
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


def write_policy(
    config: Config, network: AgentNetwork, kind: str, path: Path, ranges: Ranges | None = None
) -> float:
    """Write an export, read it back, and give the largest difference between its scores and the network's."""
    network = network.for_export()
    description = describe(config, network) | {"observation_ranges": ranges or []}
    if kind == "onnx":
        onnx_model.write(network, description, path / onnx_model.IN_FOLDER if path.is_dir() else path)
    else:
        saved_model.write(network, description, path)
    try:
        difference = compare(network, load_model(path))
    except Exception as error:
        other = (
            "Use --format savedmodel." if kind == "onnx" else "Build your layers from TensorFlow ops alone."
        )
        why = getattr(error, "cause", error)
        raise RunError(f"The export failed its check and was not written: {why}. {other}") from None
    if "actor_code" in description:
        _write_actor(config, path)
    return difference


def _write_actor(config: Config, path: Path) -> None:
    """Write the user's actor beside the export, and play a few steps with what was written."""
    from marl.checks.actor import play

    own_actor.write_code(actor_class(config, method_of(config).actor), path)
    try:
        play(load_export(path, may_run_code=True).agent(2))
    except Exception as error:
        raise RunError(
            f"The export failed its check and was not written: its actor fails with {cause(error)}. An "
            "exported actor has `actor_args` and its own file, but no `spec.config`."
        ) from None
