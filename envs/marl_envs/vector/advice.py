"""Runs a user's rule beside a batch of envs, to play for the team or to advise a policy that corrects it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from marl_envs.adapters.sides import info_of
from marl_envs.batched import BatchedEnv, Step
from marl_envs.codec.actions import branch_starts
from marl_envs.codec.translator import Codec
from marl_envs.codec.values import Misfit
from marl_envs.config import Rule
from marl_envs.errors import EnvError
from marl_envs.spec import Arrays, TeamSpec, allocate
from marl_envs.wrapper import Wrapper

ByAgent = Mapping[Any, Any]
View = tuple[ByAgent | None, ByAgent | None]  # one env's own observations and infos, if it has any


class TeamRule:
    """Gives a rule's actions as arrays. `rules` holds a copy of it for each env."""

    def __init__(self, spec: TeamSpec, rules: Sequence[Rule]) -> None:
        self._spec = spec
        self._rules = rules
        self.codec = Codec(spec)

    @property
    def clipped(self) -> float:
        """The share of the rule's actions so far that lay outside their bounds."""
        return self.codec.clipped_share

    def reset(self, rows: np.ndarray) -> None:
        """Start an episode in each of `rows`."""
        for row in rows.tolist():
            self._rules[row].reset()

    def actions(self, rows: np.ndarray, observation: Arrays, views: Sequence[View]) -> Arrays:
        """Call the rule for the acting agents of the envs `rows [R]`, and return arrays `[R, N, ...]`.

        It reads each env's own values in `views`. Where there are none, it reads `observation [R, ...]`.
        """
        acting = observation["acting"].tolist()
        actions = [
            self._rules[row].act(*self._inputs(observation, at, acting[at], views[at]))
            for at, row in enumerate(rows.tolist())
        ]
        try:
            return self.codec.encode_many(actions, observation.get("legal"))
        except Misfit as error:
            name = getattr(self._rules[0], "name", "")
            raise EnvError(f"The rule {name} gave a wrong action. {error}") from None

    def advice(self, rows: np.ndarray, observation: Arrays, views: Sequence[View]) -> np.ndarray:
        """Give `actions` as the array `advice [R, N, A + C]`: one-hot choices, and then controls."""
        actions = self.actions(rows, observation, views)
        sizes = self._spec.action_sizes
        advice = np.zeros((*observation["acting"].shape, sum(sizes) + self._spec.n_controls), np.float32)
        if sizes:
            np.put_along_axis(advice, actions["actions"] + np.array(branch_starts(sizes)), 1, axis=-1)
        if self._spec.n_controls:
            advice[..., sum(sizes) :] = actions["controls"]
        return advice

    def _inputs(self, seen: Arrays, at: int, is_acting: list[bool], view: View) -> tuple[ByAgent, ByAgent]:
        """Return the observations and infos of one env's acting agents."""
        acting = {key: i for i, key in enumerate(self.codec.keys) if is_acting[i]}
        own, infos = view
        if own is not None:
            infos = infos or {}
            own_infos = {key: infos[key] if key in infos else info_of(infos, key) for key in acting}
            return {key: own[key] for key in acting}, own_infos
        observations = {key: seen["obs"][at, i] for key, i in acting.items()}
        if "legal" not in seen:
            return observations, {}
        masks = {"legal": seen["legal"][at]}
        return observations, {
            key: {"action_mask": self.codec.own_mask(masks, i)} for key, i in acting.items()
        }


class AdvisedEnvs(Wrapper):
    """Adds the array `advice` to a batch's observations: what a rule would do next."""

    def __init__(self, env: BatchedEnv, rules: Sequence[Rule]) -> None:
        super().__init__(env)
        self.spec = replace(env.spec, advised=True)
        self._rule = TeamRule(env.spec, rules)

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        """Reset the envs `rows [R]` and their rules."""
        observation = self.env.reset(rows, seeds)
        self._rule.reset(rows)
        return observation | {"advice": self._advice(rows, observation, slice(None))}

    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        """Step the envs `rows [R]`. The rule is not asked once an episode has terminated."""
        step = self.env.step(rows, actions)
        ended = np.logical_or(step.terminated, step.truncated)
        if ended.any():
            advice = allocate({"advice": self.spec.observation_layout()["advice"]}, len(rows))["advice"]
            advice[~ended] = self._advice(rows, step.observation, ~ended)
            for at in np.flatnonzero(ended & ~np.asarray(step.terminated, bool)):
                with suppress(EnvError):  # a last observation may allow no action, and only a value needs it
                    advice[[at]] = self._advice(rows, step.observation, [at])
        else:
            advice = self._advice(rows, step.observation, slice(None))
        return replace(step, observation=step.observation | {"advice": advice})

    def _advice(self, rows: np.ndarray, observation: Arrays, positions: Any) -> np.ndarray:
        rows = rows[positions]
        views = [(self.own_observations(row), self.own_infos(row)) for row in rows.tolist()]
        return self._rule.advice(rows, {key: x[positions] for key, x in observation.items()}, views)
