"""Groups of settings that every algorithm shares."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from marl.config.base import Section, follows
from marl.config.schedule import Schedule

Fraction = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(gt=0, le=1)]
Decay = Annotated[float, Field(ge=0, lt=1)]


class OptimizerSettings(Section):
    name: Literal["adam", "adamw", "muon", "rmsprop"] = "adam"
    """The optimizer. `muon` steps the hidden matrices, and leaves the other weights to Adam."""
    momentum: Decay = follows(lambda keys: 0.0 if keys["name"] == "rmsprop" else 0.9)
    """Adam's β₁ (0.9), or RMSProp's momentum (0)."""
    decay: Decay = follows(lambda keys: 0.99 if keys["name"] == "rmsprop" else 0.999)
    """Decay of the mean squared gradient: Adam's β₂ (0.999), or RMSProp's ρ (0.99)."""
    epsilon: PositiveFloat = 1e-7
    """Keeps the division stable. RMSProp adds it under the square root."""
    centred: bool = False
    """RMSProp only: divide by the gradient's variance instead of its mean square."""
    weight_decay: NonNegativeFloat = follows(lambda keys: 0.01 if keys["name"] == "adamw" else 0.0)
    """In each step, AdamW (0.01) and Muon (0) shrink the matrices by this times the learning rate."""
    matrix_factor: PositiveFloat = 5.0
    """Muon only: the hidden matrices' learning rate is this times `lr`."""

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        if self.weight_decay and self.name not in ("adamw", "muon"):
            raise ValueError(f"{self.name} has no weight_decay. Set optimizer.name to adamw.")
        if self.centred and self.name != "rmsprop":
            raise ValueError("only RMSProp can be centred. Set optimizer.name to rmsprop.")
        return self


class Scaling(Section):
    scale: float = 1.0
    """A factor."""
    clip: PositiveFloat | None = None
    """A bound on the absolute value."""
    standardise: bool = False
    """Bring to zero mean and unit variance, by running statistics."""


class ObservationScaling(Scaling):
    parts: dict[str, Scaling] = {}
    """Named observations that get their own `scale`, `clip` and `standardise` instead of the above."""


class Epsilon(Schedule):
    """The probability of a uniformly random legal action."""

    @model_validator(mode="before")
    @classmethod
    def _a_number_is_constant(cls, given: Any) -> Any:
        return {"shape": "constant", "start": given} if type(given) in (int, float) else given

    @model_validator(mode="after")
    def _is_a_probability(self) -> Self:
        if self.peak > 1:
            raise ValueError("ε is a probability. Keep it from 0 to 1.")
        return self


class ActionNoise(Schedule):
    """The standard deviation of noise on continuous actions, whose range counts as -1 to 1."""

    start: NonNegativeFloat = 0.0
    """The first value."""
    kind: Literal["gaussian", "ou"] = "gaussian"
    """Independent noise, or an Ornstein-Uhlenbeck process that restarts with each episode."""
    theta: Fraction = 0.15
    """How much of the Ornstein-Uhlenbeck noise fades each step."""


class ActionExploration(Section):
    epsilon: Epsilon | None = None
    """For a discrete action."""
    noise: ActionNoise | None = None
    """For a continuous action."""


class Exploration(Section):
    noise: ActionNoise = ActionNoise()
    """Noise on continuous actions."""
    parameter_noise: Schedule = Schedule(start=0.0)
    """The standard deviation of noise on the acting weights, drawn anew at each sync."""
    parts: dict[str, ActionExploration] = {}
    """Named actions that get their own `epsilon` or `noise`."""

    def final(self, steps: int) -> Exploration:
        """Return the exploration that a policy trained for `steps` uses when it is asked to sample."""
        return Exploration()


class TargetSettings(Section):
    every: PositiveInt = 1
    """Updates between syncs of the target copy."""
    tau: Share = follows(lambda keys: 0.02 if keys["every"] == 1 else 1.0)
    """The share of the way that it moves. By default 0.02 (Q-learning: 0.05), or all of it if `every` > 1."""


class Priorities(Section):
    alpha: Fraction = 0.0
    """Sample in proportion to the TD error to this power. 0 is uniform replay; 0.6 is usual."""
    beta: Fraction = 0.4
    """The strength of the importance weights at the start. It rises to 1 over the run."""


class SearchSettings(Section):
    """The size and the constants of a tree search."""

    simulations: PositiveInt | None = None
    """Nodes added to the tree for each move; by default twice the joint actions, from 16 to 100."""
    c1: PositiveFloat = 1.25
    """The weight of the prior against the value in pUCT."""
    c2: PositiveFloat = 19652.0
    """The number of visits around which that weight starts to grow."""


class SearchExploration(Exploration):
    """How a tree search explores."""

    temperature: Schedule = Schedule(start=1.0, end=0.25)
    """Moves are drawn in proportion to their visits to the power 1 / this. It falls over half the run."""
    root_noise: Fraction = 0.25
    """The share of Dirichlet noise in the prior at the root of the search."""
    root_alpha: PositiveFloat = 0.3
    """That noise's concentration. Less puts it on fewer actions."""

    def final(self, steps: int) -> SearchExploration:
        """Freeze the temperature and the root noise at the values that a run of `steps` ends with."""
        temperature = Schedule(shape="constant", start=self.temperature.at(steps, steps))
        return SearchExploration(
            temperature=temperature, root_noise=self.root_noise, root_alpha=self.root_alpha
        )
