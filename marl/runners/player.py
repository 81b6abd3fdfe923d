"""An actor that plays in a batch of envs, and records its experience. A run and `marl.Agent` both use it."""

from __future__ import annotations

import numpy as np

from marl.agents.agent import TeamAgent
from marl.config.common import Config
from marl.runners.recorder import Recorder
from marl_envs.fields import completed
from marl_envs.spec import Arrays
from marl_envs.team import TeamStep


class Player:
    """Keeps an actor's hidden state and its recorded sequences in step with the episodes."""

    def __init__(self, config: Config, agent: TeamAgent) -> None:
        self.agent = agent
        self.recorder = Recorder(agent.num_envs, config.schedule.sequence_steps)
        self._fields = config.env_fields(agent.spec)

    def begin(self, envs: np.ndarray, observation: Arrays | None = None) -> None:
        """Start new episodes. Without their first `observation`, call `amend` before acting."""
        self.agent.reset(envs)
        if observation:
            self.agent.see(envs, observation)
        self.recorder.begin(envs, observation or {}, self.agent.carried)

    def amend(self, envs: np.ndarray, observation: Arrays) -> None:
        """Replace the latest recorded observation with the one that the next action is chosen from."""
        self.agent.see(envs, observation)
        self.recorder.amend(envs, observation, self.agent.carried)

    def observe(self, envs: np.ndarray, chosen: Arrays, result: TeamStep) -> None:
        """Record what the agent has `chosen`, and the `result` of that."""
        self.agent.rewarded(envs, result.reward)
        self.agent.see(envs, result.observation)
        outcome = {
            "reward": result.reward.astype(np.float32),
            "terminated": result.terminated,
            "truncated": result.truncated,
        }
        outcome |= completed(result.fields, self._fields, len(envs))
        self.recorder.add(envs, chosen | outcome, result.observation, self.agent.carried)

    def cut(self, envs: np.ndarray | None = None) -> None:
        """Close the open sequences of all envs, or of these. Their episodes go on."""
        self.recorder.cut(self.agent.carried, envs)
