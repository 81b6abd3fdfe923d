"""The settings of methods that learn from each round's fresh experience."""

from __future__ import annotations

from typing import ClassVar

from pydantic import NonNegativeInt, PositiveInt

from marl.config.base import fixed, follows
from marl.config.common import Config, Defaults, round_down
from marl.config.resolved import Epochs, UpdateSchedule
from marl_envs import TeamSpec

_LONG_RUN = 200_000


class RolloutSettings(Config):
    """Each round's experience makes one gradient step."""

    takes_any_lag: ClassVar[bool] = False  # whether the objective corrects for an older policy

    lag: NonNegativeInt = 0
    """Rounds by which the acting copy trails the trained one. From 1 up, both work at the same time."""
    stagger_steps: NonNegativeInt = 0
    """Cut the envs' first episodes short, at even gaps up to this length, so that a round sees all their
    stages. A run that starts from its `baseline` takes the length of that one's episode."""

    @property
    def schedule(self) -> UpdateSchedule:
        assert self.rollout_steps
        return UpdateSchedule(sequence_steps=self.rollout_steps, lag=self.lag, any_lag=self.takes_any_lag)

    @property
    def epoch_plan(self) -> Epochs:
        return Epochs()

    def defaults(self, team: TeamSpec) -> Defaults:
        stagger = {"stagger_steps": team.typical_steps} if self.starts_from_baseline else {}
        return super().defaults(team) | self.round_size(envs=20, steps=50, least_rounds=50) | stagger

    def round_size(self, envs: int, steps: int, least_rounds: int) -> Defaults:
        """Choose `num_envs` and `rollout_steps`: as asked, or less if the run would have too few rounds."""
        per_round = self.steps / least_rounds
        num_envs = self.num_envs or min(envs, round_down(2 * per_round / steps))
        return {"num_envs": num_envs, "rollout_steps": min(steps, max(5, round_down(per_round / num_envs)))}


class EpochSettings(RolloutSettings):
    """Each round's experience is passed over several times, in minibatches."""

    epochs: PositiveInt = 4
    """Passes over each round's experience. From 200,000 steps up, a team or a batched env gets 3 (pqn: 2)."""
    minibatches: PositiveInt = 4
    """Gradient steps in a pass: of shuffled steps or, with a recurrent core, of whole sequences."""

    @property
    def epoch_plan(self) -> Epochs:
        return Epochs(self.epochs, self.minibatches, by_step=self.core == "none")

    def has_plenty_of_data(self, team: TeamSpec) -> bool:
        """Say whether this is a long run of a team or a batched env, which needs fewer epochs."""
        return self.steps >= _LONG_RUN and (team.batched or team.n_agents > 1)


class WorkerSettings(RolloutSettings):
    """A round is one gradient worker's rollout, and makes one gradient."""

    has_workers: ClassVar[bool] = True

    actors: PositiveInt = follows(lambda keys: 4)
    lag: int = fixed(0)
