"""What `algo: auto` knows: recipes, and the tasks that each suits. docs/choosing.md has the comparisons."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from marl_envs import TeamSpec

FEW_STEPS = 50_000  # up to here a run must learn from each step many times
SLOW_STEPS_PER_SECOND = 200
_UPDATES = 5000  # in a run of few steps
_LONG_RUN = 1_000_000
_LARGE_TEAM = 30
_SECONDS_AN_UPDATE = 3e-3
_STEADY_VALUES = {"gamma": 0.97, "n_step": 3, "dueling": True, "layer_norm": True}
# An agent's part in a team's reward is small, so ICQ needs a closer fit and targets with less noise.
_FROM_A_TEAMS_REWARD = {"td_lambda": 0, "optimizer": {"name": "muon"}}
_NEAR_THE_RULE = {
    "epsilon": {"start": 0.1},
    "cql_weight": 0.1,
    **_STEADY_VALUES,
    "hidden_size": 64,
    "batch_size": 64,
}


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What is known of a task before training.

    Attributes:
        steps: The budget of env steps.
        own_rewards: Whether the agents' rewards differ in most steps.
        is_slow: Whether the env is so slow that the budget should count as few steps.
        is_offline: Whether the run learns from a dataset.
        start: What it starts from: a rule to correct, or the weights or the clone of a trained policy.
        has_limits: Whether it must keep to limits.
    """

    spec: TeamSpec
    steps: int
    own_rewards: bool = False
    is_slow: bool = False
    is_offline: bool = False
    start: Literal["rule", "policy"] | None = None
    has_limits: bool = False


@dataclass(frozen=True)
class Recipe:
    """An algorithm with its settings, and why it suits a task."""

    algo: str
    settings: dict[str, Any]
    reason: str

    def __str__(self) -> str:
        keys = ", ".join(f"{key}={value}" for key, value in self.settings.items())
        return f"{self.algo} with {keys}" if keys else self.algo

    def seconds_a_step(self, spec: TeamSpec) -> float:
        """Guess the learner's time for each env step. A run of `--minutes` is first laid out by this."""
        if self.algo in ("ppo", "ippo", "mappo", "pqn"):
            return spec.n_agents * (5e-6 if spec.batched else 3e-5) * (1 + spec.obs_size / 100)
        return _SECONDS_AN_UPDATE * (1 + spec.n_agents / 4) / float(self.settings.get("steps_per_update", 25))


def recipes(facts: Facts) -> Iterator[Recipe]:
    """Yield recipes, the most promising first. The caller skips those that cannot serve the spaces."""
    spec = facts.spec
    is_alone = spec.n_agents == 1
    own = {"own_reward": 1} if facts.own_rewards else {}
    has_few_steps = facts.is_slow or facts.steps <= FEW_STEPS
    few = "the env is slow" if facts.is_slow else "steps are few"

    yield Recipe("rec_dqn", {}, "the env is a feed, and this learns an embedding for each id")
    if facts.is_offline:
        whose = ", by each agent's own reward" if own else ""
        keys = own if own or is_alone else _FROM_A_TEAMS_REWARD
        yield Recipe("icq", keys, f"it keeps to the actions in the logs, and prefers the better ones{whose}")
        yield Recipe("iql", own, "it values compound choices, and a penalty holds it to those in the logs")
        yield Recipe(
            "td3" if is_alone else "matd3", {}, "it improves amounts, and is held near the logged ones"
        )
        yield Recipe("bc", {}, "it can serve these spaces")
        return

    if has_few_steps and not facts.has_limits and facts.start != "policy":  # replay cannot start from a clone
        ratio: dict[str, Any] = {"steps_per_update": max(1, facts.steps // _UPDATES)}
        if spec.n_controls:
            ratio = {"steps_per_update": max(1, facts.steps // (2 * _UPDATES))}
        elif facts.start and own:  # stay near the rule, as a run from its logs would
            ratio |= _NEAR_THE_RULE
        elif own:
            ratio |= _STEADY_VALUES
        yield from _from_replay(facts, ratio, f"{few}, and replay learns from each step many times")
    on_policy = "ppo" if is_alone else "ippo"
    if facts.start or facts.has_limits:
        goal = "start from the baseline" if facts.start else "keep to limits"
        yield Recipe(
            on_policy, {} if facts.start else own | {"core": "none"}, f"its defaults are made to {goal}"
        )
        yield Recipe(on_policy, {"gamma": 0.995, "gae_lambda": 0.95}, "actions may pay off late")
        yield Recipe(on_policy, {"core": "gru"}, "a good action may depend on earlier readings")

    plain = {} if is_alone else {"core": "none"}
    if spec.turn_based:
        yield Recipe("mappo", plain, "agents take turns, so there is no joint action for a mixer to value")
    if own:
        yield Recipe("ippo", own | plain, "the agents' rewards differ, and each learns fastest from its own")
        yield from _from_replay(facts, {}, "replay learns from each step many times")
    if spec.n_agents > _LARGE_TEAM:
        yield Recipe("ippo", plain, "the team is large, and its critic reads one agent's view")
    if spec.batched and not is_alone:
        quick = plain | {"activation": "relu", "epochs": 2, "rollout_steps": 16, "lr": 5e-3}
        reason = "the env is batched, and this gets through steps fastest"
        yield Recipe("mappo", quick | {"layer_norm": True, "num_envs": 128, "gae_lambda": 0.9}, reason)
        wide = {"num_envs": 400, "rollout_steps": 25, "minibatches": 16, "gae_lambda": 0.7, "entropy": 0.02}
        yield Recipe("mappo", quick | wide, "actions may pay off soon")
        yield Recipe("pqn", {}, "values may be easier to learn than a policy")
    if spec.n_controls and not spec.batched and facts.steps <= _LONG_RUN:
        ratio = {"hidden_size": 128, "steps_per_update": 5}
        yield from _from_replay(facts, ratio, "the actions are amounts, which replay learns in fewer steps")
    if is_alone:
        yield Recipe("ppo", {}, "there is one agent and steps are cheap, and it needs little tuning")
    elif not spec.turn_based:
        yield Recipe(
            "qmix", {}, "the team's actions are discrete, and replay needs the fewest steps of the env"
        )
    yield Recipe("ppo" if is_alone else "mappo", plain, "it takes any actions, and needs little tuning")
    yield from _from_replay(facts, {}, "replay learns from each step many times")
    yield Recipe(
        "ppo" if is_alone else "mappo", {"core": "gru"}, "a good action may depend on earlier readings"
    )


def _from_replay(facts: Facts, settings: dict[str, Any], reason: str) -> Iterator[Recipe]:
    """Yield the learner from replay for discrete actions, and then the one for any."""
    is_alone = facts.spec.n_agents == 1
    if facts.own_rewards:
        yield Recipe("dqn", {"own_reward": 1} | settings, f"{reason}, by each agent's own reward")
    elif is_alone or facts.spec.turn_based:
        yield Recipe("dqn", settings, reason)
    else:
        yield Recipe("qmix", {"core": "none"} | settings, reason)
    if facts.spec.n_controls:
        yield Recipe("sac" if is_alone else "masac", settings, reason)
