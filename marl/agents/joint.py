"""A team's actions as one choice. In NumPy, since an export is searched without TensorFlow."""

from __future__ import annotations

import numpy as np

from marl_envs import TeamSpec


class JointActions:
    """Enumerates the J combinations of all agents' branches. The last agent's last branch varies fastest.

    Attributes:
        actions: `[J, N, K]`, each agent's choices.
        codes: `[J, N * A]`, the same choices one-hot, laid out as `legal` is.
        strides: `[N, K]`, what each choice is multiplied by to give the number.
    """

    def __init__(self, spec: TeamSpec) -> None:
        sizes = spec.action_sizes * spec.n_agents
        self.size = int(np.prod(sizes))
        strides = self.size // np.cumprod(sizes)
        choices = np.arange(self.size)[:, None] // strides % sizes
        self.strides = strides.reshape(spec.n_agents, -1).astype(np.int32)
        self.actions = choices.reshape(-1, *self.strides.shape).astype(np.int32)
        self.codes = np.zeros((self.size, sum(sizes)), np.float32)
        np.put_along_axis(self.codes, choices + np.cumsum(sizes) - sizes, 1, axis=1)

    def legal(self, legal: np.ndarray) -> np.ndarray:
        """Combine the agents' masks `[R, N, A]` into a mask `[R, J]` over joint actions."""
        return np.asarray(~legal.reshape(len(legal), -1) @ self.codes.T == 0)
