"""Find out before training whether the env reports the number that is to be the score."""

from __future__ import annotations

from marl.agents.agent import TeamAgent
from marl.agents.uniform import Uniform
from marl.config.common import Config
from marl.config.metric import RETURN, WIN_RATE, Metric
from marl.errors import InputError
from marl.evaluation.scoring import episode_seeds, play
from marl.evaluation.tasks import env_config
from marl.streams import stream
from marl_envs.errors import nearest
from marl_envs.team import open_env

_MOST_EPISODES = 10
_BUILT_IN = (RETURN, "length")


def check_metric(config: Config) -> None:
    """Play at random until an episode ends with the `metric`, and refuse it if none does."""
    metric = Metric.parse(config.metric)
    if metric.name in _BUILT_IN:
        return
    if not (config.env or config.eval_env):
        raise InputError(
            "metric would be ignored: this run is never evaluated. Set `eval_env`, or remove it."
        )
    reported: set[str] = set()
    with open_env(env_config(config, evaluation=True), 1) as env:
        agent = TeamAgent(Uniform(env.spec, stream(config.seed, "random play")), 1)
        for seeds in episode_seeds(config.seed, _MOST_EPISODES)[:, None]:
            reported |= play(env, agent, seeds).info.keys()
            if metric.key in (f"eval_info_{name}" for name in reported):
                return
    known = [*_BUILT_IN, *sorted(reported)]
    hint = nearest(WIN_RATE if "win" in metric.name.lower() else metric.name, known)
    raise InputError(
        f"metric: the env reported no '{metric.name}' in {_MOST_EPISODES} episodes.{hint} Choose one of "
        f"{', '.join(known)}, or have the env put that number in its info at the end of every episode."
    )
