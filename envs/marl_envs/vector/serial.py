"""A batch of ordinary envs, stepped one after another in this process."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from marl_envs.adapters import Adapter, Outcome
from marl_envs.batched import BatchedEnv, Step
from marl_envs.codec.translator import Codec
from marl_envs.config import EnvConfig
from marl_envs.errors import EnvError, failure
from marl_envs.fields import gathered
from marl_envs.seating import Seating
from marl_envs.spec import Arrays, TeamSpec
from marl_envs.vector.generators import GlobalGenerators
from marl_envs.vector.infos import all_numbers, named_number, step_fields


class SerialEnvs(BatchedEnv):
    """Steps a list of adapters one after another, and encodes their values as batch arrays."""

    def __init__(self, adapters: Sequence[Adapter], spec: TeamSpec, config: EnvConfig) -> None:
        super().__init__(len(adapters))
        self.spec = spec
        self.adapters = adapters
        self._config = config
        self._codecs = [Codec(spec) for _ in adapters]
        self._generators = [GlobalGenerators() for _ in adapters]
        self._keys = self._codecs[0].keys
        self._has_state = spec.state_source == "env"
        seating = Seating(spec, config)
        self._seating = seating if seating.has_others else None
        self._opponents: list[Collection[Any]] = [()] * len(adapters)
        self._steps = [0] * len(adapters)
        self._present: list[Any] = [()] * len(adapters)
        self._own_observations: list[Mapping[Any, Any]] = [{}] * len(adapters)
        self._own_infos: list[Mapping[Any, Any]] = [{}] * len(adapters)

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        """Reset the envs `rows [R]` with `seeds [R]`, and return their first observations `[R, ...]`."""
        out = self._codecs[0].blank(len(rows))
        for at, (row, seed) in enumerate(zip(rows.tolist(), seeds.tolist(), strict=True)):
            self._steps[row] = 0
            self._codecs[row].reset()
            if self._seating:
                self._opponents[row] = set(
                    compress(self._keys, self._seating.opponents[self._seating.lineups(seed)])
                )
            try:
                outcome = self._generators[row].reset(self.adapters[row].reset, seed)
                self._write(out, at, row, outcome)
            except Exception as error:
                raise failure(error, "on reset") from None
        return out

    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        """Step the envs `rows [R]` with `actions [R, ...]`, one env after another."""
        count = len(rows)
        out = self._codecs[0].blank(count)
        choices: Any = actions["actions"].tolist() if "actions" in actions else [None] * count
        controls: Any = actions["controls"].tolist() if "controls" in actions else [None] * count
        rewards = []
        paid = []
        terminated = []
        truncated = []
        metrics = {}
        names = {*self._config.record_info, *self._config.limits}
        fields = []
        for at, row in enumerate(rows.tolist()):
            self._steps[row] += 1
            own = self._codecs[row].deliver(choices[at], controls[at])
            try:
                outcome = self._generators[row].step(self.adapters[row].step, own)
                values, counted = self._rewards(outcome.rewards, self._present[row])
                self._write(out, at, row, outcome)
                if names or outcome.own_truncated:
                    found = step_fields(outcome.infos, self._keys, names, outcome.own_truncated)
                    fields.append((at, {name: values[None] for name, values in found.items()}))
            except Exception as error:
                raise failure(error, f"at step {self._steps[row]} of an episode") from None
            rewards.append(values)
            paid.append(counted)
            terminated.append(outcome.terminated)
            truncated.append(outcome.truncated)
            if outcome.infos and (numbers := self._metrics(row, outcome)):
                metrics[at] = numbers
        shape = (count, len(self._keys))
        return Step(
            out,
            np.array(rewards, np.float64).reshape(shape),
            np.array(terminated, bool),
            np.array(truncated, bool),
            np.array(paid, bool).reshape(shape),
            metrics,
            gathered(fields, count),
        )

    def render(self, row: int) -> np.ndarray | None:
        """Render env `row` as `[H, W, 3]`, or return None if it cannot render."""
        return self.adapters[row].render()

    def own_observations(self, row: int) -> Mapping[Any, Any]:
        """Return the raw observations of env `row`'s acting agents."""
        return self._own_observations[row]

    def own_infos(self, row: int) -> Mapping[Any, Any]:
        """Return the latest raw infos of env `row`."""
        return self._own_infos[row]

    def close(self) -> None:
        """Close every env, even if one of them raises."""
        with contextlib.ExitStack() as stack:
            for adapter in reversed(self.adapters):
                stack.callback(adapter.close)

    def _write(self, out: Arrays, at: int, row: int, outcome: Outcome) -> None:
        codec = self._codecs[row]
        self._present[row] = outcome.alive if self.spec.turn_based else outcome.observations
        self._own_observations[row] = outcome.observations
        self._own_infos[row] = outcome.infos
        codec.write(out, at, outcome.observations, outcome.infos, outcome.alive)
        if self._has_state:
            try:
                codec.write_state(out, at, self.adapters[row].state())
            except Exception:
                if not outcome.terminated:  # nothing is learnt from the state after the end
                    raise

    def _metrics(self, row: int, outcome: Outcome) -> dict[str, float]:
        """Read the team's numbers that are summed over an episode, and on its last step all others too."""
        team = self._keys
        infos = outcome.infos
        if opponents := self._opponents[row]:
            team = [key for key in team if key not in opponents]
            infos = {key: info for key, info in infos.items() if key not in opponents}
        is_last = outcome.ended or self._steps[row] == self._config.max_episode_steps
        may_be_last = is_last or self._seating is not None  # one side's episode can end at any move
        found = all_numbers(infos, team) if may_be_last else {}
        for name in self._config.summed:
            value = named_number(infos, team, name)
            if value is not None:
                found[name] = value
        return found

    def _rewards(self, rewards: Any, present: Any) -> tuple[list[float], list[bool]]:
        """List each agent's reward, and whether a mean counts it: if it was present, or got one anyway."""
        keys = self._keys
        if isinstance(rewards, float) and self._seating:  # as `shared_reward` has it, for every side to get
            return [rewards / len(keys)] * len(keys), [True] + [False] * (len(keys) - 1)
        if isinstance(rewards, float):  # booked to one agent, so that sum and mean both give it back
            return [rewards] + [0.0] * (len(keys) - 1), [True] + [False] * (len(keys) - 1)
        try:
            values = [float(rewards.get(key, 0.0)) for key in keys]
        except (TypeError, ValueError):
            values = [_number(key, rewards.get(key, 0.0)) for key in keys]
        return values, [key in present or value != 0 for key, value in zip(keys, values, strict=True)]


def _number(agent: Any, reward: Any) -> float:
    try:
        return float(np.asarray(reward).item())
    except (TypeError, ValueError):
        raise EnvError(f"The reward of agent '{agent}' is {reward!r}, not a number.") from None
