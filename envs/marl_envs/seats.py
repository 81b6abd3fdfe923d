"""A batch of envs as the learner sees it from its seats. Others play the rest, for all envs at once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from marl_envs import draws
from marl_envs.batched import BatchedEnv, Step, team_rewards
from marl_envs.codec.actions import branch_starts
from marl_envs.config import EnvConfig
from marl_envs.fields import INFO, WRAPPED_REWARD
from marl_envs.seating import Seating
from marl_envs.spec import Arrays, allocate, as_slice

_RANDOM_PLAY = 2**40  # added to an episode's seed, for a stream apart from the env's and its wrappers'


class Others(Protocol):
    """Plays the seats that are not the learner's. Its arrays are those of the whole env."""

    def attach(self, seating: Seating, num_envs: int) -> None:
        """Take note of the envs that it will play in."""

    def begin(self, env: SeatedEnvs, rows: np.ndarray) -> None:
        """Start the episodes of the envs `rows [R]`."""

    def act(self, env: SeatedEnvs, rows: np.ndarray) -> Arrays:
        """Choose actions `[E, N, ...]` in the envs `rows [R]`. The other envs' entries are not read."""

    def rewarded(self, rows: np.ndarray, rewards: np.ndarray, paid: np.ndarray) -> None:
        """Take note of a move's `rewards [R, N]` and `paid [R, N]`, as a `Step` has them."""

    def metrics(self, rows: np.ndarray) -> dict[int, dict[str, float]]:
        """Give any numbers of its own about the episodes in the envs `rows [R]`, by position in R."""


class SeatedEnvs(BatchedEnv):
    """Shows the `whole` batch from the learner's seats. Without `config.others`, the rest play at random.

    A move is one step of the whole env. In a turn-based game, the learner's step goes on until its next turn.
    Only its team's rewards count, and the episode ends when all of its team have left.

    Attributes:
        observation: `[E, N, ...]`, the whole env's latest.
        seeds: `[E]`, of the episodes under way. Likewise their `lineups`, and their `moves` so far.
    """

    def __init__(self, whole: BatchedEnv, seating: Seating, config: EnvConfig, batched: bool) -> None:
        super().__init__(whole.num_envs)
        self.whole = whole
        self.seating = seating
        self.spec = seating.spec
        self._others: Others | None = config.others
        self._rule = config.team_reward
        self._shown_seats = seating.own[:, seating.view.agents]  # [L, n]
        trained = config.trained_team
        self._skips_waits = whole.spec.turn_based and not (trained and seating.sees_every_move(trained))
        # An ordinary env's infos stand until they are overwritten, so only its latest are read.
        self._added = [*config.summed, *(INFO + name for name in config.summed)] if batched else []

        count = whole.num_envs
        seats = (count, whole.spec.n_agents)
        self.observation = allocate(whole.spec.observation_layout(), count)
        self.seeds = np.zeros(count, np.int64)
        self.lineups = np.zeros(count, np.int64)
        self.moves = np.zeros(count, np.int64)
        self._terminated = np.zeros(count, bool)
        self._truncated = np.zeros(count, bool)
        self._joined = np.zeros(seats, bool)

        # Since the learner's last step
        self._rewards = np.zeros(seats)
        self._paid = np.zeros(seats, bool)
        self._fields: Arrays = {}
        self._metrics: dict[int, dict[str, float]] = {}
        if self._others:
            self._others.attach(seating, count)

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        """Start episodes, and let the others move until it is the learner's turn.

        An episode that is over by then lasts one idle step, which brings its reward.
        """
        self.seeds[rows] = seeds
        self.lineups[rows] = self.seating.lineups(seeds)
        for array in (self.moves, self._terminated, self._truncated, self._joined):
            array[rows] = 0
        self._forget_moves(rows)
        self._observe(rows, self.whole.reset(rows, seeds))
        if self._others:
            self._others.begin(self, rows)
        self._await_turn(rows)
        return self.seating.view.observation(self.observation, rows, self._own(rows))

    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        """Step the envs `rows [R]` with the learner's `actions [R, n, ...]`, and the others' own."""
        own = self._own(rows)
        going = ~self._has_ended(rows)
        if going.any():
            joint = self._others_actions(rows[going])
            self.seating.view.deliver(actions, joint, rows, own)
            self._move(rows[going], joint)
            self._await_turn(rows)
        step = self._result(rows, own)
        self._forget_moves(rows)
        return step

    def render(self, row: int) -> np.ndarray | None:
        """Render env `row` as the whole env does."""
        return self.whole.render(row)

    def own_observations(self, row: int) -> Mapping[Any, Any] | None:
        """Return the raw observations of env `row`'s acting agents, in every seat."""
        return self.whole.own_observations(row)

    def own_infos(self, row: int) -> Mapping[Any, Any] | None:
        """Return the latest raw infos of env `row`."""
        return self.whole.own_infos(row)

    def close(self) -> None:
        """Close the whole envs."""
        self.whole.close()

    def random_actions(self, rows: np.ndarray) -> Arrays:
        """Draw uniform legal actions `[E, N, ...]` in the envs `rows`. They follow from the seeds alone."""
        spec = self.whole.spec
        branches = len(spec.action_sizes)
        count = spec.n_agents * (branches + spec.n_controls)
        drawn = draws.uniform(self.seeds[rows] + _RANDOM_PLAY, count, count * self.moves[rows])
        drawn = drawn.T.reshape(len(rows), spec.n_agents, -1)
        actions = allocate(spec.action_layout(), self.num_envs)
        for k, (start, size) in enumerate(
            zip(branch_starts(spec.action_sizes), spec.action_sizes, strict=True)
        ):
            legal = np.moveaxis(self.observation["legal"][rows, :, start : start + size], -1, 0)
            actions["actions"][rows, :, k] = draws.choose(drawn[..., k], legal) % size
        if spec.n_controls:
            actions["controls"][rows] = 2 * drawn[..., branches:] - 1
        return actions

    def _own(self, rows: np.ndarray) -> np.ndarray:
        """Mark the learner's seats `[R, n]` among the agents that it is shown."""
        return self._shown_seats.take(self.lineups[rows], axis=0)

    def _index(self, rows: np.ndarray) -> np.ndarray | slice:
        return as_slice(rows, self.num_envs)

    def _has_ended(self, rows: np.ndarray) -> np.ndarray:
        return self._terminated[rows] | self._truncated[rows]

    def _others_actions(self, rows: np.ndarray) -> Arrays:
        return self._others.act(self, rows) if self._others else self.random_actions(rows)

    def _await_turn(self, rows: np.ndarray) -> None:
        while self._skips_waits:
            own = self.seating.own[self.lineups[rows]]
            is_alive = (own & self.observation["alive"][rows]).any(axis=1)
            is_to_move = (own & self.observation["acting"][rows]).any(axis=1)
            rows = rows[is_alive & ~is_to_move & ~self._has_ended(rows)]
            if not len(rows):
                return
            self._move(rows, self._others_actions(rows))

    def _move(self, rows: np.ndarray, joint: Arrays) -> None:
        step = self.whole.step(rows, {key: array.take(rows, axis=0) for key, array in joint.items()})
        paid = np.ones(step.rewards.shape, bool) if step.paid is None else step.paid
        self._observe(rows, step.observation)
        moved = self._index(rows)
        self.moves[moved] += 1
        self._terminated[moved] = step.terminated
        self._truncated[moved] = step.truncated
        self._rewards[moved] += step.rewards
        self._paid[moved] |= paid
        for key, values in step.fields.items():
            values = np.asarray(values)
            kept = self._fields.setdefault(key, np.zeros((self.num_envs, *values.shape[1:]), values.dtype))
            kept[rows] = (
                kept[rows] + values if key in (*self._added, "own_truncated", WRAPPED_REWARD) else values
            )
        earlier = self._take_metrics(rows)
        self._metrics |= {int(rows[at]): found for at, found in step.metrics.items()}
        for at, found in earlier.items():
            for name in filter(found.__contains__, self._added):
                latest = self._metrics.setdefault(int(rows[at]), {})
                latest[name] = latest.get(name, 0.0) + found[name]
        if self._others:
            self._others.rewarded(rows, step.rewards, paid)

    def _observe(self, rows: np.ndarray, observation: Arrays) -> None:
        envs = self._index(rows)
        for key, array in self.observation.items():
            array[envs] = observation[key]
        self._joined[envs] |= observation["alive"]

    def _result(self, rows: np.ndarray, own: np.ndarray) -> Step:
        view = self.seating.view
        envs = self._index(rows)
        team = self.seating.team.take(self.lineups[envs], axis=0)
        is_gone = ~(team & self.observation["alive"][envs]).any(axis=1)
        has_joined = (self._joined[envs] | ~team).all(axis=1)
        terminated = self._terminated[envs] | (is_gone & (has_joined | self._truncated[envs]))
        rewards = self._rewards[envs]
        fields = {
            key: x[rows][:, view.agents] * own if x.ndim > 1 else x[rows] for key, x in self._fields.items()
        }
        metrics = self._take_metrics(rows)
        for at, found in self._others.metrics(rows).items() if self._others else ():
            metrics.setdefault(at, {}).update(found)
        return Step(
            view.observation(self.observation, rows, own),
            np.where(own, rewards.take(view.agents, axis=1), 0),
            terminated,
            self._truncated[envs] & ~terminated,
            metrics=metrics,
            fields=fields,
            team_reward=side_rewards(rewards, self._paid[envs], team, self._rule),
        )

    def _forget_moves(self, rows: np.ndarray) -> None:
        for array in (self._rewards, self._paid, *self._fields.values()):
            array[self._index(rows)] = 0
        self._take_metrics(rows)

    def _take_metrics(self, rows: np.ndarray) -> dict[int, dict[str, float]]:
        kept = self._metrics
        return {at: kept.pop(row) for at, row in enumerate(rows.tolist()) if row in kept} if kept else {}


def side_rewards(rewards: np.ndarray, paid: np.ndarray | None, side: np.ndarray, rule: str) -> np.ndarray:
    """Reduce `rewards [R, N]` to those `[R]` of the agents in `side [R, N]`, as `team_rewards` does.

    Where an env has one reward for everyone, every side gets all of it. `shared_reward` leaves a sign of
    that: agents that have a reward, and are not `paid`.
    """
    paid = np.ones(rewards.shape, bool) if paid is None else paid
    is_shared = ((rewards != 0) & ~paid).any(axis=1, keepdims=True)
    counted = side | is_shared
    return team_rewards(np.where(counted, rewards, 0), paid & counted, rule)
