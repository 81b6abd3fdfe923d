"""Builds all that lies in one process: the copies of the env for each task, and their wrappers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from marl_envs.batched import BatchedEnv
from marl_envs.config import EnvConfig
from marl_envs.seating import Seating
from marl_envs.seats import SeatedEnvs
from marl_envs.spec import TeamSpec
from marl_envs.vector.advice import AdvisedEnvs
from marl_envs.vector.build import Builder
from marl_envs.vector.tasks import mixed
from marl_envs.vector.wrapping import wrapped


class Stack:
    """Makes wrapped batches of the env in `config`. `specs` are another `Stack`'s, if one has built any."""

    def __init__(self, config: EnvConfig, specs: Sequence[TeamSpec | None] = ()) -> None:
        self.config = config
        self._builders = [Builder(task, spec) for task, spec in zip_longest(config.each_task(), specs)]
        self.batched = self._builders[0].batched is not None

    @property
    def specs(self) -> list[TeamSpec | None]:
        """The spec of each bare env, once a batch has been built."""
        return [builder.spec for builder in self._builders]

    def build(self, num_envs: int) -> BatchedEnv:
        """Build a batch of `num_envs` new copies, in this process."""
        if self.config.tasks:
            return mixed(self.config, lambda task: self._build(self._builders[task], num_envs))
        return self._build(self._builders[0], num_envs)

    def _build(self, builder: Builder, num_envs: int) -> BatchedEnv:
        batch = wrapped(builder.build(num_envs), self.config)
        return batch if self.config.has_seats else _advised(batch, self.config)

    def portable_config(self) -> EnvConfig:
        """Return a config that works in another process."""
        return replace(self.config, env=self._builders[0].portable_config().env, others=None)


def seated(whole: BatchedEnv, config: EnvConfig, batched: bool) -> BatchedEnv:
    """Show a batch from the learner's seats. That is done once for all copies, wherever they run."""
    if not config.has_seats:
        return whole
    seating = Seating(whole.spec, config)
    return _advised(SeatedEnvs(whole, seating, config, batched) if seating.has_others else whole, config)


def _advised(batch: BatchedEnv, config: EnvConfig) -> BatchedEnv:
    rule = config.rule
    return AdvisedEnvs(batch, [rule() for _ in range(batch.num_envs)]) if rule else batch
