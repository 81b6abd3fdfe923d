"""Roles: every k steps each agent takes the role in which its own Q-values are highest, and then keeps it.

marl-run train --algo qmix --env mpe/simple_spread --set actor=examples/roles.py:Roles

The network reads the role as `inputs.extras["role"]`, and a learner as `batch["role"]`.
"""

import numpy as np

from marl.agents import Actor, ActorSpec


class Roles(Actor):
    def __init__(self, spec: ActorSpec, roles: int = 3, every: int = 5) -> None:  # set by actor_args
        super().__init__(spec)
        self.one_hot = np.eye(roles, dtype=np.float32)
        self.every = every

    def begin(self, rng):
        n = self.spec.n_agents
        # A name with an underscore is the actor's own: neither the network nor the batch gets it.
        return {"role": np.zeros((n, len(self.one_hot))), "_steps": np.zeros((n, 1), int)}

    def advance(self, inputs, rng):
        is_due = inputs["_steps"] % self.every == 0  # [E, N, 1]
        role = np.where(is_due, self.choose(inputs, rng), inputs["role"]) if is_due.any() else inputs["role"]
        return {"role": role, "_steps": inputs["_steps"] + 1}

    def choose(self, inputs, rng):
        """`[E, N, roles]`: each agent's best role, one-hot, or with probability ε a random one."""
        values = []
        for role in self.one_hot:
            scores = self.run(inputs | {"role": np.broadcast_to(role, inputs["role"].shape)})["scores"]
            values.append(np.where(inputs["legal"], scores, -np.inf).max(axis=-1))
        best = np.argmax(values, axis=0)
        at_random = rng.random(best.shape) < self.epsilon
        return self.one_hot[np.where(at_random, rng.integers(len(self.one_hot), size=best.shape), best)]
