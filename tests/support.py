"""Build the parts of a run without a run folder."""

import numpy as np
import tensorflow as tf

from marl.algorithms import parse_config
from marl.api.runs import named
from marl.batch import Batch, blank
from marl.config.sources import override
from marl.config.yaml_file import Document
from marl.evaluation.tasks import env_config
from marl.networks import weights
from marl.runners.local import LocalRunner
from marl.runners.system import build_learner, build_system
from marl.runtime import start_tensorflow
from marl.training import planning
from marl.update.gradients import loss_means, prepare, stage_gradients, weighted
from marl.update.updater import Updater, example_batch
from marl_envs import TeamSpec
from marl_envs.team import open_env

PAIR = TeamSpec(agents=("a", "b"), obs_size=3, state_size=4, action_sizes=(3,))


def make_config(**settings):
    return parse_config(override(Document({}), named(settings)), imports=True)


def make_updater(spec=PAIR, eager=True, **settings):
    """An updater that runs eagerly unless told otherwise: on a few small batches, tracing takes longer."""
    config = make_config(**{"hidden_size": 8, "batch_splits": 1, "eager": eager, **settings}).resolved(spec)
    start_tensorflow(seed=config.seed)
    return Updater(build_learner(config, spec))


def make_learner(spec=PAIR, **settings):
    return make_updater(spec, **settings).learner


def make_runner(folder, **settings):
    config = make_config(**{"hidden_size": 8, "batch_splits": 1, **settings})
    config, spec = planning.plan(config)
    start_tensorflow(seed=config.seed)
    system = build_system(config, spec, folder)
    return LocalRunner(
        config, system, [open_env(env_config(config), config.num_envs) for _ in range(config.actors or 1)]
    )


def random_batch(learner, lengths, steps=None, seed=0):
    """Sequences of these lengths that end in a time limit, with junk on the padding."""
    rng, lengths = np.random.default_rng(seed), np.array(lengths)
    batch = blank(example_batch(learner), len(lengths), steps or lengths.max())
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
    return {key: tf.convert_to_tensor(value) for key, value in batch.items()}


def loss_inputs(batch):
    """A batch as `prepare` and the losses get it: with a seed, and with weights that sum to 1."""
    return Batch(weighted(tensors(batch)) | {"seed": tf.constant([1, 2], tf.int64)})


def means(learner, batch, loss=None):
    """The loss and the metrics of a batch that has been prepared."""
    return loss_means(learner, loss or learner.loss, loss_inputs(batch), tf.zeros([]))[0]


def gradients(updater, batch):
    """The first stage's loss, and its gradients as one vector."""
    state = updater.state

    def compute(inputs):
        moment = updater.take_moment(inputs)
        prepared, _ = prepare(updater.learner, inputs, moment, state.iterations)
        found, metrics, _ = stage_gradients(state, state.stages[0], prepared, moment)
        return {"loss": metrics["loss"], "slopes": tf.concat([tf.reshape(x, [-1]) for x in found], 0)}

    result = updater.compiled(compute)(batch | updater.moment(0.0))
    return float(result["loss"]), result["slopes"]


def randomise(networks, std=0.3, seed=1):
    """Add noise to every trainable weight, so that no head gives zeros and no two copies are equal."""
    rng = np.random.default_rng(seed)
    for variable in weights.named_variables(networks).values():
        if variable.trainable:
            variable.assign_add(rng.normal(0, std, variable.shape).astype(np.float32))
