"""Start a run from a clone of its baseline: play some episodes, and fit the agents' network to them."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from marl.config.common import Config
from marl.config.keys import NetworkSettings
from marl.config.yaml_file import Document
from marl.evaluation.collection import collect
from marl.files import TEMPORARY
from marl.store.folder import RunFolder
from marl.training.warm_start import Start, starting_weights
from marl_envs import TeamSpec

_SHARE = 0.1  # of the run's steps, which the baseline plays
_STEPS = 2_000, 50_000  # the fewest and the most
_PASSES = 8  # `steps` of the clone's run, for each step played
_SMOOTHING = 0.2  # so that the clone still explores, as much as a correction does


def cloned_weights(
    config: Config, spec: TeamSpec, folder: RunFolder, train: Callable[[Document, Path], Any]
) -> Start | None:
    """Clone the baseline with a run of `bc`, which `train` makes. Only its weights are kept."""
    assert config.baseline
    steps = int(np.clip(_SHARE * config.horizon, *_STEPS))
    host = config.replaced(eval_env=None, eval_env_args=None, eval_wrappers=None, limits={})
    host = host.replaced(eval_partners=[], eval_opponents=[])  # which training must never see
    with tempfile.TemporaryDirectory(TEMPORARY, ".clone-", folder.path) as scratch:
        first, episodes, run = (Path(scratch) / name for name in ("first.h5", "episodes.h5", "run"))
        length = collect(config.baseline, first, 2, config.seed, host=host).length_mean
        collect(config.baseline, episodes, max(round(steps / length), 5), config.seed, host=host)
        train(Document(_settings(config, spec, episodes, _PASSES * steps), is_shared=True), run)
        return starting_weights(config.replaced(init_from=str(run), init_only="agent"), spec)


def _settings(config: Config, spec: TeamSpec, dataset: Path, steps: int) -> dict[str, Any]:
    """Give the settings of a `bc` run whose network is that of `config`."""
    shared = {*NetworkSettings.model_fields, "seed", "squash", "initial_std", "kernels", "threads", "device"}
    own = {"algo": "bc", "dataset": str(dataset), "steps": steps, "smoothing": _SMOOTHING}
    return config.model_dump(include=shared | {"onednn"}) | own | {"checkpoint_every": 0, "held_out": 0}
