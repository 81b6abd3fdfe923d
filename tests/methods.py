"""A few eager updates of any algorithm on made-up batches, which cost far less than a traced run."""

import functools
from types import SimpleNamespace

import numpy as np

from marl.algorithms import parse_config
from marl.api.runs import named
from marl.config.sources import override
from marl.config.yaml_file import Document
from marl.networks import weights
from marl.networks.probes import random_inputs
from marl.runners.system import build_learner
from marl.runtime.settings import own_settings
from marl.training import planning
from marl.training.own_network import with_own_core
from marl.update.updater import Updater, example_batch
from marl_envs import TeamSpec

PAIR = TeamSpec(agents=("a", "b"), obs_size=3, state_size=4, action_sizes=(3,))
SMALL = {"hidden_size": 8, "eager": True, "batch_splits": 1, "seed": 3}


def config_and_team(like, **settings):
    """The resolved config of a tiny run. `like` is the built-in algorithm whose needs it must meet."""
    offline = {"dataset": "unread.h5"}
    needs = {"bc": offline, "icq": offline, "rec_dqn": {"env": "games/news_feed"}}.get(like, {})
    document = override(Document({}), named({"algo": like} | SMALL | needs | settings))
    config = parse_config(document, imports=True)
    if "epochs" in dict(config):
        config = config.replaced(epochs=1, minibatches=1)
    team = planning.probe(config) if config.env else PAIR
    return with_own_core(config, team).resolved(team), team


@functools.cache
def few_updates(like, **settings):
    """The metrics of two updates, the weights after them, and the settings but for the method's name."""
    config, team = config_and_team(like, **settings)
    with own_settings(config.seed):
        updater = Updater(build_learner(config, team))
        batch = example_batch(updater.learner, size=3, steps=2)
        drawn = {
            key: (array.shape[1:], array.dtype)
            for key, array in batch.items()
            if key.startswith(("obs", "state")) or key in ("actions", "reward")
        }
        batch |= random_inputs(team, drawn, 3, np.random.default_rng(0))
        metrics = [updater.update(batch, [0.01], progress)[0] for progress in (0.0, 0.5)]
    return SimpleNamespace(
        metrics=metrics,
        weights=weights.read(updater.state.weights),
        settings=config.model_dump(exclude={"algo"}),
    )
