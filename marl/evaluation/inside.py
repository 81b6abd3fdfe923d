"""Run a trained learner over one recorded episode, for its values and for what its networks log."""

from __future__ import annotations

from typing import Any

import numpy as np

from marl.agents.building import with_actor
from marl.algorithms import method_of
from marl.config.objects import PART_KEYS
from marl.evaluation.naming import Checkpoint
from marl.runners.system import build_learner
from marl.runtime import onednn_allowed
from marl.runtime.settings import own_settings
from marl.store.code import run_code
from marl.store.folder import RunFolder
from marl_envs.spec import Arrays


def look_inside(folder: RunFolder, checkpoint: Checkpoint, episode: Arrays) -> tuple[Arrays, Arrays]:
    """Return what `Learner.traced` gives for a batch of one `episode`, and what the networks logged.

    In both, the steps are on the first axis.
    """
    import tensorflow as tf

    from marl.learners import Learner
    from marl.networks import TeamNetwork, scope
    from marl.ops import without_final
    from marl.update.updater import Updater, example_batch, tensors

    config = folder.config()
    weights, path = folder.weights(checkpoint)
    steps = episode["mask"].shape[1]
    spec = folder.spec()
    keys = ("algo", *PART_KEYS)
    with onednn_allowed(config.onednn), run_code(folder.path, config, keys), own_settings(config.seed):
        config = folder.config(imports=True).replaced(eager=True, kernels="plain", batch_splits=1)
        learner = build_learner(with_actor(config, spec, method_of(config).actor), spec)
        if type(learner).traced is Learner.traced and not hasattr(learner.spec.agent_network(), "unroll"):
            return {}, {}
        updater = Updater(learner)
        updater.start_from(weights, str(path))
        batch = without_final(tensors(example_batch(learner, 1, steps) | episode))
        agent = learner.networks["agent"]
        with updater.state.backend.active(), scope.opened(tf.ones([])):
            with scope.recording() as of_agents:
                if isinstance(agent, TeamNetwork):
                    agent.unroll(batch)
            with scope.recording() as of_others:
                traced = {name: np.asarray(x)[0] for name, x in learner.traced(batch).items()}
    logged = {name: x[0][0] if x[0].shape[:2] == (1, steps) else x[0] for name, x in of_others.items()}
    for name, pieces in of_agents.items():
        logged |= _joined(name, pieces, agent.groups.members)
    return traced, logged


def _joined(name: str, pieces: list[np.ndarray], members: list[Any]) -> Arrays:
    """Join what each group's network logged under one name. One that logs it again gets `name_2`."""
    n_agents = sum(map(len, members))
    if len(members) > 1 and len(pieces) % len(members) == 0 and pieces[0].ndim > 1:
        repeats = len(pieces) // len(members)
        joined = []
        for turn in range(repeats):
            own = [
                piece[:, group] if piece.shape[1] == n_agents else piece
                for piece, group in zip(pieces[turn::repeats], members, strict=True)
            ]
            if [piece.shape[1] for piece in own] == list(map(len, members)):
                joined.append(np.concatenate(own, axis=1)[:, np.argsort(np.concatenate(members))])
        pieces = joined if len(joined) == repeats else pieces
    return {f"{name}_{i + 1}" if i else name: piece for i, piece in enumerate(pieces)}
