"""Ways to act with a network that scores each agent's actions: ε-greedy, and drawing from a policy."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from marl.agents.exploration import Explorer
from marl.agents.selector import ActionSelector, Model, diverged
from marl.batch import presence_key
from marl_envs import TeamSpec
from marl_envs.codec.resize import entity_counts
from marl_envs.spec import Arrays, Layout, allocate

if TYPE_CHECKING:
    from marl.config.common import Config

_FLOAT = np.dtype(np.float32)


class EpsilonGreedy(ActionSelector):
    """Takes the action that the model's `step` rates best or, with probability ε, a random legal one."""

    def __init__(
        self, model: Model, spec: TeamSpec, config: Config | None = None, explorer: Explorer | None = None
    ) -> None:
        super().__init__(model, spec, config, explorer)
        self._layout = model.layouts["step"]
        facts = model.facts()
        self.memory_size = self._layout["memory"][0][-1] if "memory" in self._layout else 0
        self.acts_alone = not facts.get("communicates")
        self._takes_teams = facts.get("rows") == "teams"
        self._entities = np.array(list(entity_counts(spec).values()) if self._takes_teams else (), np.int32)

    @classmethod
    def records(cls, spec: TeamSpec) -> Layout:
        return {"log_prob": ((spec.n_agents,), _FLOAT)}

    def select(self, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
        outputs = self._outputs(len(envs), inputs)
        scores = outputs.pop("scores")
        if not np.isfinite(scores).all():
            raise diverged(self.spec.agents[np.argwhere(~np.isfinite(scores))[0, 1]])
        if self.memory_size:
            outputs["memory"] = outputs.pop("next_memory")
        if self.explorer:
            outputs |= self.explore(self.explorer, envs, outputs | inputs | {"scores": scores}, step)
        return outputs

    def explore(self, explorer: Explorer, envs: np.ndarray, known: Arrays, step: int) -> Arrays:
        """Choose exploratory actions, with their extras for the learner.

        `known` holds the inputs, the scores and the greedy actions.
        """
        greedy = known["actions"]
        legal = known["legal"]
        actions = explorer.epsilon_greedy(greedy, legal, step)
        return {
            "actions": actions,
            "log_prob": explorer.epsilon_greedy_log_prob(actions, greedy, legal, step),
        }

    def _outputs(self, count: int, inputs: Arrays) -> Arrays:
        """Run the model, whose input rows are agents or whole teams, and return outputs `[E, N, ...]`.

        Any other input that a team's model has, such as noise, is zero unless `inputs` gives it.
        """
        n = self.spec.n_agents
        given = inputs | {
            "agent": np.arange(count * n, dtype=np.int32).reshape(count, n) % n,
            "last_reward": inputs["last_reward"].repeat(n).reshape(count, n),
            "alive": inputs[presence_key(self.spec)],
        }
        if self._takes_teams:
            given["entities"] = np.tile(self._entities, (count, 1))
            unset = allocate({key: entry for key, entry in self._layout.items() if key not in given}, count)
            return self.model.call("step", {key: (given | unset)[key] for key in self._layout})
        flat = {key: given[key].reshape(-1, *shape) for key, (shape, _) in self._layout.items()}
        return {key: x.reshape(count, n, -1) for key, x in self.model.call("step", flat).items()}


class Sampling(EpsilonGreedy):
    """Draws from a stochastic policy, with ε and action noise on top. Its greedy action is the mode.

    The extras are the policy's own parameters as `logits`, and as `log_prob` the probability of what was
    done, exploration included. So a learner can correct for the difference.
    """

    @classmethod
    def records(cls, spec: TeamSpec) -> Layout:
        logits = sum(spec.action_sizes) + 2 * spec.n_controls
        return super().records(spec) | {"logits": ((spec.n_agents, logits), _FLOAT)}

    def explore(self, explorer: Explorer, envs: np.ndarray, known: Arrays, step: int) -> Arrays:
        scores = known["scores"].astype(np.float64)
        choices = sum(self.spec.action_sizes)
        chosen: Arrays = {"logits": known["scores"]}
        log_prob = np.zeros(scores.shape[:2])
        if choices:
            chosen["actions"], log_prob = explorer.categorical(scores, known["legal"], step)
        if self.spec.n_controls:
            chosen["controls"], log_density = explorer.gaussian(envs, scores[..., choices:], step)
            log_prob += log_density
        return chosen | {"log_prob": log_prob.astype(np.float32)}


class Decoding(EpsilonGreedy):
    """Passes noise to an autoregressive model, which samples each agent's action given the earlier ones."""

    @classmethod
    def records(cls, spec: TeamSpec) -> Layout:
        return {"logits": Sampling.records(spec)["logits"]}

    def select(self, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
        if self.explorer:
            team = (len(envs), self.spec.n_agents)
            for_choices = self.explorer.rng.gumbel(size=(*team, sum(self.spec.action_sizes)))
            for_controls = self.explorer.rng.standard_normal((*team, self.spec.n_controls))
            inputs = inputs | {"noise": np.concatenate([for_choices, for_controls], -1, dtype=np.float32)}
        return super().select(envs, inputs, step)

    def explore(self, explorer: Explorer, envs: np.ndarray, known: Arrays, step: int) -> Arrays:
        return {"logits": known["scores"]}


class Noisy(EpsilonGreedy):
    """Draws choices from their softmax, and adds action noise to squashed controls, which stay within ±1."""

    stochastic: ClassVar[bool] = False

    @classmethod
    def records(cls, spec: TeamSpec) -> Layout:
        return {}

    def explore(self, explorer: Explorer, envs: np.ndarray, known: Arrays, step: int) -> Arrays:
        scores = known["scores"].astype(np.float64)
        choices = sum(self.spec.action_sizes)
        chosen = {}
        if choices:
            chosen["actions"], _ = explorer.categorical(scores, known["legal"], step)
        if self.spec.n_controls:
            chosen["controls"] = explorer.squashed(envs, scores[..., choices:], step, self.stochastic)
        return chosen


class Stochastic(Noisy):
    """Also draws the controls from the policy's own Gaussian."""

    stochastic = True
