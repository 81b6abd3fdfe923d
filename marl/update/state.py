"""Everything that an update changes: a learner's networks, their target copies and the optimizers."""

from __future__ import annotations

from typing import Any

from marl.config.common import Config
from marl.errors import InputError
from marl.kernels.backend import Backend
from marl.learners.base import Learner, Networks, Stage
from marl.networks import weights
from marl.networks.normalisers import STATISTIC
from marl.networks.scope import Logging
from marl.parts import naming
from marl.runtime.private import honour_freezing, sublayers
from marl.update.optimizer import RULES, Constraints, FromKeras, Optimizer


class LearnerState:
    """Makes a learner's networks and stages. Once a loss has created the weights, call `adopt_weights`.

    Attributes:
        backend: The form in which the update runs.
        weights: The online networks' variables, by name.
        target_weights: Those of the target networks.
        target_statistics: The running statistics among those, which are copied whenever they change.
        targets_of_stage: The target weights that each stage's optimizer moves in the same pass as its step.
        other_targets: The rest of the target weights, which follow the first stage.
        written: The online variables that a forward pass writes to, as batch norm does.
        optimizers: One for each stage, by the stage's name.
    """

    def __init__(self, learner: Learner, backend: Backend) -> None:
        self.learner = learner
        self.config: Config = learner.config
        self.backend = backend
        learner.networks, extra = _new_networks(learner)
        learner.target_networks = _new_networks(learner)[0] if self.config.target else {}
        self.stages = _stages(learner, extra)
        self.weights: weights.Variables = {}
        self.target_weights: weights.Variables = {}
        self.target_statistics: weights.Variables = {}
        self.targets_of_stage: dict[str, list[Any]] = {}
        self.other_targets: weights.Variables = {}
        self.written: weights.Variables = {}
        self.optimizers: dict[str, Optimizer] = {}

    def adopt_weights(self) -> None:
        """Name the variables, give each stage its optimizer, and bring the target networks level."""
        learner = self.learner
        for network in (*learner.networks.values(), *learner.target_networks.values()):
            self.backend.outer.adopt(network)
            honour_freezing(network)
        for layer in (layer for network in learner.target_networks.values() for layer in sublayers(network)):
            if isinstance(layer, Logging):
                layer.is_target = True
        self.weights = weights.named_variables(learner.networks)
        self.target_weights = weights.named_variables(learner.target_networks)
        for name in self.target_weights.keys() - self.weights.keys():
            raise InputError(
                f"The learner calls only the target copy of {name.partition('/')[0]}. Call both."
            )

        constraints = weights.constraints(learner.networks, self.weights)
        for name, constraint in constraints.items():
            self.weights[name].assign(constraint(self.weights[name]))
        self.optimizers = {stage.name: self._optimizer(stage, constraints) for stage in self.stages}
        self._share_out_targets()
        weights.copy(self.weights, self.target_weights)

    @property
    def iterations(self) -> Any:
        """The variable that counts the first stage's gradient steps."""
        return self.optimizers[""].iterations

    @property
    def variables(self) -> weights.Variables:
        """All of the state, by the names that it has in a checkpoint."""
        state: dict[str, Any] = {"eval": self.weights, "target": self.target_weights}
        for name, optimizer in self.optimizers.items():
            state[f"optimizer_{name}".rstrip("_")] = {"iterations": optimizer.iterations, **optimizer.slots}
        return weights.named_variables(state | {"rewards": self.learner.reward_scaling})

    def _optimizer(self, stage: Stage, constraints: Constraints) -> Optimizer:
        config = self.config
        trained = self._trained_by(stage)
        with naming(config.own_code, "in optimizer"):
            own = self.learner.optimizer(stage)
        if own is None:
            optimizer = RULES[config.optimizer.name](trained, config, constraints)
        elif config.optimizer != type(config).model_fields["optimizer"].default:
            raise InputError("The key `optimizer` would be ignored: the learner has its own. Remove the key.")
        else:
            optimizer = FromKeras(
                own, config.lr if stage.lr is None else stage.lr, trained, config, constraints
            )
        if self.learner.overrides("after_update"):
            optimizer.allow_clearing()
        return optimizer

    def _share_out_targets(self) -> None:
        """Decide what moves each target weight. It is cheapest for the optimizer that trains it to do so."""
        left = dict(self.target_weights)
        self.target_statistics = {name: v for name, v in left.items() if STATISTIC in v.name}
        is_soft = self.config.target and self.config.target.every == 1
        for stage in self.stages if is_soft else self.stages[:1]:
            trained = self.optimizers[stage.name].trained
            if stage.group is None and trained.keys() <= left.keys():
                self.targets_of_stage[stage.name] = [left.pop(name) for name in trained]
        self.other_targets = {name: v for name, v in left.items() if name not in self.target_statistics}

    def _trained_by(self, stage: Stage) -> weights.Variables:
        networks = self.learner.networks
        if stage.group is None:
            layers = [networks[name] for name in stage.networks]
        else:
            layers = networks["agent"].group_weights(stage.group)
        own = {id(variable) for variable in weights.named_variables(layers).values()}
        return {name: v for name, v in self.weights.items() if v.trainable and id(v) in own}


def _new_networks(learner: Learner) -> tuple[Networks, set[str]]:
    """Make one copy of all the networks, and name the extra ones among them."""
    own = learner.build_networks()
    extra = learner.extra_networks()
    for name in extra:
        if name in own or not str(name).isidentifier():
            raise InputError(
                f"extra_networks cannot use the name '{name}'. Choose a word other than {', '.join(own)}."
            )
    return own | extra, set(extra)


def _stages(learner: Learner, extra_networks: set[str]) -> list[Stage]:
    """List the gradient steps of one update, in their order."""
    first, *later = learner.stages()
    extra = list(learner.extra_stages())
    later += extra
    known = list(learner.networks)
    for stage in later:
        if not stage.name.isidentifier() or [other.name for other in later].count(stage.name) > 1:
            raise InputError(f"extra_stages cannot use the name '{stage.name}'. Give each a word of its own.")
    if first.every != 1:
        raise InputError("The first stage runs in every update. Give `every` to a later stage.")
    for stage in (first, *later):
        if isinstance(stage.networks, str) or not stage.networks or set(stage.networks) - set(known):
            raise InputError(f"The stage '{stage.name}' must train a list of some of: {', '.join(known)}.")
    left_to_others = extra_networks & {name for stage in extra for name in stage.networks}
    trained = [name for name in first.networks if name not in left_to_others]
    return [Stage("", first.loss, trained, first.lr), *later]
