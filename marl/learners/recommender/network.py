"""Q(user, history, candidate): one score for each of a feed's candidates, from the same weights."""

from __future__ import annotations

from weakref import WeakValueDictionary

import keras
import numpy as np
import tensorflow as tf

from marl.learners.settings.recommender import RecDQNSettings
from marl.networks import (
    GRUCell,
    LayerNorm,
    Network,
    NetworkInputs,
    NetworkSpec,
    QHead,
    TeamNetwork,
    merge_leading,
)
from marl.ops import Tensor, Tensors
from marl_envs import Feed, TeamSpec, feed_of


class IdTable(keras.layers.Layer):
    """A vector for each id. A frozen table starts as zeros, and is filled from a file or from weights."""

    def __init__(self, feed: Feed, config: RecDQNSettings) -> None:
        super().__init__()
        frozen = bool(config.embeddings)
        self._config = config  # so that its id is not used again while this table lives
        self.vectors = self.add_weight(
            shape=(feed.largest_id + 1, config.embedding_size),
            initializer="zeros" if frozen else keras.initializers.RandomNormal(stddev=0.05),
            trainable=not frozen,
        )
        self.built = True

    def call(self, ids: Tensor) -> Tensor:
        """Look up `[..., E]` for `ids [...]`. Id 0 gives zeros, whatever noise or training did to its row."""
        # After a gather from the variable itself, TensorFlow would copy it on every read and assignment.
        vectors = tf.gather(tf.convert_to_tensor(self.vectors.value), ids)
        return vectors * tf.cast(ids > 0, tf.float32)[..., None]


_FROZEN: WeakValueDictionary[int, IdTable] = WeakValueDictionary()  # by the id of their config


def latest(items: Tensor, count: int) -> Tensor:
    """Take the last `count` of `items [R, L, F]` that are not padding, as `[R, count, F]`, oldest first."""
    if items.shape[1] == count:
        return items
    real = tf.cast(is_item(items), tf.int32)
    age = tf.cumsum(real, axis=1, reverse=True) * real
    picked = tf.cast(age[:, None] == np.arange(count, 0, -1, dtype=np.int32)[:, None], tf.int32)
    return tf.reduce_sum(picked[..., None] * items[:, None], axis=2)


def is_item(items: Tensor) -> Tensor:
    """Give `[...]`, false where all the fields of `items [..., F]` are padding."""
    return tf.reduce_max(items, axis=-1) > 0


class FeedScores(Network):
    """Dense layers over `[context, candidate, candidate × query(context)]`, which give each one's score.

    The context is the user and the states of the two GRUs. The product says how well a candidate
    matches it, which dense layers alone are slow to learn.
    """

    agentwise = True
    pools_entities = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        config = spec.config
        feed = feed_of(spec.team)
        assert feed
        table = IdTable(feed, config)
        if config.embeddings:  # the copies that are built from one config share a frozen table
            table = _FROZEN.setdefault(id(config), table)
        assert config.embedding_size and config.last_clicked and config.last_skipped
        self._feed = feed
        self._item_size = feed.item_fields * config.embedding_size
        self._counts = {"clicked": config.last_clicked, "skipped": config.last_skipped}
        self.id_table = table
        self.clicked, self.skipped = (GRUCell(self._item_size, config.history_size) for _ in range(2))
        # The first layer in two parts, so that what all candidates have in common is multiplied once.
        self.context = keras.layers.Dense(config.widths[0])
        self.candidate = keras.layers.Dense(config.widths[0], use_bias=False)
        self.query = keras.layers.Dense(self._item_size)
        self.dense = [keras.layers.Dense(width) for width in config.widths[1:]]
        self.norms = [LayerNorm(width) for width in config.widths if config.layer_norm]
        self.activation = keras.activations.get(config.activation)
        # A ReLU that starts below 0 never gets a gradient.
        start = keras.initializers.Constant(float(config.last_activation == "relu"))
        small = keras.initializers.VarianceScaling(0.3**2, "fan_in", "uniform")
        self.head = keras.layers.Dense(
            1, activation=config.last_activation, kernel_initializer=small, bias_initializer=start
        )
        self.built = True

    def call(self, inputs: NetworkInputs) -> tuple[Tensor, Tensor]:
        scores, context = self._score(merge_leading(inputs.obs))
        return context[:, None], scores[:, None]

    def _score(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """Give the scores `[R, C]`, 0 for padding, and the first layer's view of the user and the history."""
        ids = tf.cast(obs, tf.int32)
        feed = self._feed
        lists = {
            key: tf.reshape(ids[:, feed.columns[key]], [-1, feed.length(key), feed.item_fields])
            for key in (*self._counts, "candidates")
        }
        lists |= {key: latest(lists[key], count) for key, count in self._counts.items()}
        clicked, skipped, candidates, user = self._embed(*lists.values(), ids[:, feed.columns["user"]])
        states = [
            self._read(self.clicked, clicked, is_item(lists["clicked"])),
            self._read(self.skipped, skipped, is_item(lists["skipped"])),
        ]
        context = tf.concat([user, *states], axis=1)
        places = feed.length("candidates")
        common = self.context(context)
        candidates = tf.reshape(candidates, [-1, places, self._item_size])
        own = merge_leading(tf.concat([candidates, candidates * self.query(context)[:, None]], axis=2))
        x = merge_leading(tf.reshape(self.candidate(own), [-1, places, common.shape[1]]) + common[:, None])
        for i, dense in enumerate([*self.dense, self.head]):
            x = dense(self.activation(self.norms[i](x) if self.norms else x))
        return tf.reshape(x, [-1, places]) * tf.cast(is_item(lists["candidates"]), tf.float32), common

    def _embed(self, *groups: Tensor) -> list[Tensor]:
        """Turn each group of ids `[R, ...]` into its vectors side by side, with one look-up."""
        sizes = [group.shape[1:].num_elements() for group in groups]
        ids = tf.concat([tf.reshape(group, [-1, n]) for group, n in zip(groups, sizes, strict=True)], 1)
        vectors = self.id_table(ids)
        width = vectors.shape[2]
        return list(tf.split(tf.reshape(vectors, [-1, sum(sizes) * width]), [n * width for n in sizes], 1))

    @staticmethod
    def _read(gru: GRUCell, items: Tensor, real: Tensor) -> Tensor:
        """Give the state after `items [R, L * D]`. Where `real [R, L]` is false, the state stays."""
        state = tf.zeros([tf.shape(items)[0], gru.units])
        length = real.shape[1]
        for item, counts in zip(tf.split(items, length, 1), tf.split(real, length, 1), strict=True):
            state = tf.where(counts, gru.step(item, state), state)
        return state


class FeedNetwork(TeamNetwork):
    """Hosts `FeedScores`, whose observations are ids."""

    def __init__(self, config: RecDQNSettings, team: TeamSpec) -> None:
        super().__init__(config, team, QHead(team), FeedScores)
        feed = feed_of(team)
        assert feed
        self._feed = feed

    def make_valid(self, inputs: dict[str, np.ndarray], rng: np.random.Generator) -> None:
        shape = inputs["obs"].shape
        inputs["obs"][:] = rng.integers(self._feed.largest_id + 1, size=shape) * (rng.random(shape) < 0.6)

    def decide(self, inputs: Tensors, outputs: Tensors) -> Tensors:
        """Padding is never chosen, even if the caller of an export calls it legal."""
        feed = self._feed
        candidates = inputs["obs"][:, feed.columns["candidates"]]
        offered = is_item(tf.reshape(candidates, [-1, feed.length("candidates"), feed.item_fields]))
        return super().decide(inputs | {"legal": inputs["legal"] & offered}, outputs)
