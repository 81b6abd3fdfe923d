"""What all objectives share: copies of the networks, gradients, and the compiled update."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from marl.batch import ROW_KEYS, Tensor, Tensors, blank, step_layout, trim
from marl.config.common import Config
from marl.errors import RunError, one_line
from marl.kernels import splitting
from marl.kernels.compiled import Compiled, on_gpu
from marl.kernels.packing import Packing
from marl.learners.minibatches import Epochs, in_order
from marl.learners.optimizer import Optimizer
from marl.learners.rewards import Rewards
from marl.learners.variables import check_training, draws_unsaved_numbers, written_variables
from marl.networks import weights
from marl.networks.team import TeamNetwork
from marl_envs import TeamSpec
from marl_envs.spec import Arrays, allocate

log = logging.getLogger("marl")
OBSERVED = ("obs", "state", "alive", "reward", "terminated", "mask")
Networks = dict[str, Any]  # Keras layers by name; "agent" is the team network


class Loss(NamedTuple):
    """A batch's loss and metrics, each a `mean` over its steps, and how wrong each row `[B]` was."""

    total: Tensor
    metrics: Tensors
    errors: Tensor


def mean(batch: Tensors, x: Tensor, corrected: bool = False) -> Tensor:
    """The mean of `x [B, T, n]` over the steps that are learnt from, and over its last axis.

    The weights sum to 1 over a whole minibatch, so the means of its parts add up. `corrected` applies
    the importance weights of prioritised replay.
    """
    weight = batch["weight"]
    if corrected and "importance" in batch:
        weight *= batch["importance"][:, None]
    return tf.reduce_sum(weight * tf.reduce_mean(x, axis=-1))


def row_means(batch: Tensors, x: Tensor) -> Tensor:
    """Like `mean`, for each row."""
    weight = batch["weight"]
    return tf.math.divide_no_nan(
        tf.reduce_sum(weight * tf.reduce_mean(x, axis=-1), 1), tf.reduce_sum(weight, 1)
    )


def finite_metrics(outputs: Arrays) -> dict[str, float]:
    if not np.isfinite([outputs["loss"], outputs["grad_norm"]]).all():
        raise RunError(
            "The loss or its gradient is no longer finite, so training stopped. The last checkpoint is "
            "from before that. Lower `lr`, or scale observations and rewards with `obs.*` and `reward.*`."
        )
    return {key: float(value) for key, value in outputs.items()}


class Learner:
    """A subclass writes `loss`. It sets its own attributes first, and then calls this constructor.

    Args:
        build: Makes one copy of the networks.
        target: `(every, tau)`: every so many gradient steps the target copy moves that share of the way.
        epochs: For a learner of fresh experience. Without it, batches are replay samples.
    """

    def __init__(
        self,
        config: Config,
        spec: TeamSpec,
        build: Callable[[], Networks],
        target: tuple[int, float] | None = None,
        epochs: Epochs | None = None,
    ) -> None:
        self.spec, self._seed, self._target_rule, self._epochs = spec, config.seed, target, epochs
        self._kernels: str = config.kernels if config.kernels != "auto" else "plain" if on_gpu() else "fused"
        self.rewards = Rewards(config.reward, config.gamma)
        self.eval = build()
        self.target = build() if target else {}
        example = self.example()
        self._first_pass(example)
        self._target_variables = weights.named_variables(self.target)
        self.optimizer = Optimizer(self._trained, config)
        self.sync_target()
        self._longest, self._splits = config.longest_row(spec), 1 if on_gpu() else config.batch_splits or 1
        if written_variables(self.eval_variables):
            if config.kernels in ("plain", "xla"):
                log.warning(
                    f"`kernels: {config.kernels}` gives way to `fused`: a layer keeps state, as batch norm "
                    "does, and must not see padding."
                )
            self._kernels, self._splits = "fused", 1
        self._observe = Compiled(self._observe_all, _free_axes)
        self._step_losses = Compiled(self._step_losses_graph, _free_axes)
        self._update = Compiled(self._update_graph, _free_axes, single=self._splits == 1)
        layers = [name for key in ("mixer", "encoder") if ":" in (name := getattr(config, key, None) or "")]
        if layers or not (config.has_workers and config.runner == "ray"):  # there it is never called whole
            self._compile(example, " or ".join(layers))

    @property
    def network(self) -> TeamNetwork:
        """The trained copy of the agents' network."""
        return self.eval["agent"]

    @property
    def variables(self) -> weights.Variables:
        """All of the learner's state."""
        optimizer = {"iterations": self.optimizer.iterations, **self.optimizer.slots}
        return weights.named_variables(
            {
                "eval": self.eval_variables,
                "target": self._target_variables,
                "optimizer": optimizer,
                "rewards": self.rewards,
            }
        )

    def loss(self, batch: Tensors) -> Loss:
        raise NotImplementedError

    def prepare(self, batch: Tensors) -> Tensors:
        """Add what is computed once for all of a call's gradient steps."""
        return batch

    def observe_targets(self, batch: Tensors) -> Tensors:
        """Update any statistics of what `prepare` added."""
        return batch

    def example(self) -> Arrays:
        """A small batch with the arrays that `update` is given."""
        batch = blank(allocate(step_layout(self.spec), 1, 1), rows=2, steps=2)
        for key in batch.keys() & {"mask", "legal", "alive", "acting"}:
            batch[key][:] = True
        if self.network.memory_size:
            batch["memory"] = np.zeros((2, self.spec.n_agents, self.network.memory_size), np.float32)
        batch["weight"] = np.ones((2, 2), np.float32)
        return batch if self._epochs else batch | {"importance": np.ones(2, np.float32)}

    def packing(self, batch: Tensors, final: bool = True) -> Packing:
        """The batch's real steps, and with `final` the observation that follows each row's last."""
        lengths = tf.reduce_sum(tf.cast(batch["mask"], tf.int32), axis=1)
        steps = batch["mask"].shape[1]
        if steps == 1:  # no padding to drop
            return Packing(lengths + int(final), steps + int(final), tight=False)
        return Packing(
            lengths + int(final), tf.shape(batch["mask"])[1] + int(final), self._kernels == "fused"
        )

    def gradients(self, batch: Tensors) -> tuple[list[Tensor], Tensors, Tensor]:
        """One minibatch's gradients, metrics and row errors."""
        return self.gradients_of(self._whole_loss, batch)

    def gradients_of(self, loss: Callable[[Tensors], Loss], batch: Tensors) -> splitting.Result:
        """Like `gradients`, for any loss of the trained networks."""
        batch = batch | {"weight": tf.math.divide_no_nan(batch["weight"], tf.reduce_sum(batch["weight"]))}
        of_part: Callable[[Tensors], splitting.Result] = partial(self._part_gradients, loss)
        if self._kernels == "xla":
            of_part = splitting.in_buckets(of_part, self._longest)
        return splitting.side_by_side(lambda part: of_part(_trimmed(part)), batch, self._splits)

    def apply(self, gradients: list[Tensor], rate: Tensor) -> Tensor:
        """Clip the gradients, and descend along them. Gives their norm."""
        gradients, norm = self.optimizer.clipped(gradients)
        self.descend(gradients, rate)
        return norm

    def descend(self, gradients: list[Tensor], rate: Tensor) -> None:
        """Take a gradient step, and move the target copy if that is due."""
        self.optimizer.apply(gradients, rate)
        if self._target_rule:
            every, tau = self._target_rule
            if every == 1:
                self.sync_target(tau)
            else:
                tf.cond(self.optimizer.iterations % every == 0, lambda: self.sync_target(tau), lambda: None)

    def sync_target(self, tau: float = 1.0) -> None:
        weights.copy(self.eval_variables, self._target_variables, tau)

    def observe(self, experience: Arrays) -> None:
        """Add experience on its way into replay to the running statistics."""
        self._observe({key: experience[key] for key in OBSERVED if key in experience})

    def update(self, batch: Arrays, rates: list[float]) -> tuple[dict[str, float], np.ndarray]:
        """Make one update for each learning rate, in one call. Gives mean metrics and the rows' errors."""
        outputs = self._update(batch | {"rates": np.array(rates, np.float32)})
        errors = outputs.pop("errors")
        return finite_metrics(outputs), errors

    def compiled(self, function: Callable[[Tensors], Tensors]) -> Compiled:
        """Another function of a batch, run in the same form as the update."""
        result = Compiled(function, _free_axes, single=self._splits == 1)
        result.eager = self._update.eager
        return result

    def step_losses(self, batch: Arrays) -> np.ndarray:
        """The objective at each step that `update` would learn from, row after row. Changes nothing."""
        return self._step_losses(batch)["losses"][batch["weight"] > 0]

    def _step_losses_graph(self, batch: Tensors) -> Tensors:
        """Every loss is linear in the steps' weights, so its gradient there is its value for each step."""
        state = [v for v in self.eval_variables.values() if not v.trainable]
        before = [tf.identity(variable) for variable in state]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(batch["weight"])
            total = self.loss(self.prepare(batch)).total
        for variable, value in zip(state, before, strict=True):
            variable.assign(value)
        return {"losses": tape.gradient(total, batch["weight"])}

    def _update_graph(self, inputs: Tensors) -> Tensors:
        rates = inputs["rates"]
        given = {key: value for key, value in inputs.items() if key != "rates"}
        if self._epochs:
            self.rewards.observe(given)
            seed = tf.stack([tf.constant(self._seed, tf.int64), self.optimizer.iterations])
            count, pick = self._epochs(self.observe_targets(self.prepare(given)), seed)
        else:
            count, pick = in_order(self.prepare(given), tf.size(rates))
        names: list[str] = []

        def step(i: Tensor, rows: Tensor, errors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            gradients, metrics, row_errors = self.gradients(pick(i))
            rate = rates[i * tf.size(rates) // count]
            metrics["grad_norm"] = splitting.aside(self.apply, self._splits > 1)(gradients, rate)
            names[:] = metrics
            return i + 1, rows.write(i, tf.stack(list(metrics.values()))), errors.write(i, row_errors)

        arrays = [
            tf.TensorArray(tf.float32, count, element_shape=[None], infer_shape=False) for _ in range(2)
        ]
        _, rows, errors = tf.while_loop(lambda i, *_: i < count, step, (0, *arrays), parallel_iterations=1)
        if self._epochs:  # last, so that the steps above saw inputs scaled as they were while acting
            self.observe_inputs(given)
        means = tf.unstack(tf.reduce_mean(rows.stack(), axis=0), len(names))
        return dict(zip(names, means, strict=True)) | {"errors": errors.concat()}

    def _part_gradients(self, loss_of: Callable[[Tensors], Loss], batch: Tensors) -> splitting.Result:
        with tf.GradientTape() as tape:
            loss = loss_of(batch)
        gradients = tape.gradient(loss.total, list(self._trained.values()), unconnected_gradients="zero")
        return [tf.convert_to_tensor(g) for g in gradients], {"loss": loss.total, **loss.metrics}, loss.errors

    def _whole_loss(self, batch: Tensors) -> Loss:
        """The objective, and what the trained layers added with `add_loss`."""
        loss = self.loss(batch)
        added = [tf.reduce_sum(x) for layer in self.eval.values() for x in layer.losses]
        if not added:
            return loss
        extra = tf.add_n(added) * tf.reduce_sum(batch["weight"])
        return Loss(loss.total + extra, loss.metrics | {"added_loss": extra}, loss.errors)

    def _first_pass(self, example: Arrays) -> None:
        """Run the loss once, which creates the weights, and make sure that each of them will train."""
        batch = self.prepare({key: tf.constant(value) for key, value in example.items()})
        self.loss(batch)
        self.eval_variables = weights.named_variables(self.eval)
        self._trained = {name: v for name, v in self.eval_variables.items() if v.trainable}
        owned = weights.named_variables([self.eval, self.target])
        check_training(lambda: self._whole_loss(batch).total, self._trained, owned)

    def _compile(self, example: Arrays, users_layers: str) -> None:
        """Trace the update, or fall back to a form of it that the user's layers allow."""
        if users_layers and self._kernels == "xla":
            batch = self.prepare({key: tf.constant(value) for key, value in example.items()})
            if error := splitting.xla_error(partial(self._part_gradients, self._whole_loss), batch):
                log.warning(f"XLA cannot compile {users_layers}, so `kernels` is `plain`. {one_line(error)}")
                self._kernels = "plain"
        try:
            graph = self._update.trace(example | {"rates": np.zeros(1, np.float32)})
        except Exception as error:
            if not users_layers:
                raise
            log.warning(
                f"{users_layers} cannot be compiled, so updates run eagerly and several times slower. Use "
                f"TensorFlow ops in its call, and tf.shape for its leading axes. {one_line(error)}"
            )
            self._splits = 1
            self._update.eager = self._step_losses.eager = True
            return
        if users_layers and draws_unsaved_numbers(graph):
            log.warning(
                f"{users_layers} draws random numbers from a stream that no checkpoint can hold, so this run "
                "may not repeat or resume exactly. Use keras.layers.Dropout, or keras.random with a "
                "SeedGenerator that is an attribute of the layer."
            )

    def _observe_all(self, batch: Tensors) -> None:
        self.rewards.observe(batch)
        self.observe_inputs(batch)

    def observe_inputs(self, batch: Tensors) -> None:
        """Update the statistics by which the networks scale their inputs."""
        for layer in self.eval.values():
            if hasattr(layer, "observe"):
                layer.observe(batch)


def _free_axes(key: str) -> int:
    return 1 if key.rpartition("/")[2] in ROW_KEYS else 2


def _trimmed(batch: Tensors) -> Tensors:
    if batch["mask"].shape[1] == 1:
        return batch
    return trim(batch, tf.reduce_max(tf.reduce_sum(tf.cast(batch["mask"], tf.int32), axis=1)))
