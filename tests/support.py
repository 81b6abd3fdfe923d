"""Build the parts of a run without a run folder."""

import numpy as np
import tensorflow as tf

from marl.algorithms import RECIPES, parse_config
from marl.api.runs import named
from marl.batch import blank
from marl.config.sources import override
from marl.config.yaml_file import Document
from marl.evaluation.tasks import env_config
from marl.runners.local import LocalRunner
from marl.runtime import start_tensorflow
from marl.training import planning
from marl.update.updater import Updater
from marl_envs import TeamSpec
from marl_envs.team import open_env

PAIR = TeamSpec(agents=("a", "b"), obs_size=3, state_size=4, action_sizes=(3,))


def make_config(**settings):
    return parse_config(override(Document({}), named(settings)))


def make_updater(spec=PAIR, eager=True, **settings):
    """An updater that runs eagerly unless told otherwise: on a few small batches, tracing takes longer."""
    config = make_config(**{"hidden_size": 8, "batch_splits": 1, "eager": eager, **settings}).resolved(spec)
    start_tensorflow(seed=config.seed)
    return Updater(RECIPES[config.algo].build_learner(config, spec), config)


def make_learner(spec=PAIR, **settings):
    return make_updater(spec, **settings).learner


def make_runner(folder, **settings):
    config = make_config(**{"hidden_size": 8, "batch_splits": 1, **settings})
    config, spec = planning.plan(config)
    start_tensorflow(seed=config.seed)
    system = RECIPES[config.algo].build(config, spec, folder)
    return LocalRunner(
        config, system, [open_env(env_config(config), config.num_envs) for _ in range(config.actors or 1)]
    )


def random_batch(learner, lengths, steps=None, seed=0):
    """Rows of these lengths that end in a time limit, with junk on the padding."""
    rng, lengths = np.random.default_rng(seed), np.array(lengths)
    batch = blank(learner.example(), len(lengths), steps or lengths.max())
    for key in batch.keys() & {"obs", "state", "reward", "controls", "memory"}:
        batch[key][:] = rng.normal(size=batch[key].shape)
    for key in batch.keys() & {"legal", "alive", "acting", "importance"}:
        batch[key][:] = 1
    if "actions" in batch:
        batch["actions"][:] = rng.integers(learner.spec.team.action_sizes, size=batch["actions"].shape)
    batch["mask"][:] = batch["weight"][:] = np.arange(batch["mask"].shape[1]) < lengths[:, None]
    batch["truncated"][np.arange(len(lengths)), lengths - 1] = True
    return batch


def tensors(batch):
    return {key: tf.constant(value) for key, value in batch.items()}


def means(learner, batch):
    """The loss and the metrics of a batch that has been prepared."""
    return learner.loss(batch).means(batch)


def gradients(updater, batch):
    """The loss and its gradients as one vector."""

    def compute(batch):
        found, metrics, _ = updater.gradients(updater.stages[0], updater.learner.prepare(batch))
        return {"loss": metrics["loss"], "slopes": tf.concat([tf.reshape(x, [-1]) for x in found], 0)}

    result = updater.compiled(compute)(batch)
    return float(result["loss"]), result["slopes"]
