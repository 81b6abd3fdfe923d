"""The heads of UNREAL's tasks. They run in the learner only, and are shared among agents as the actor is."""

from __future__ import annotations

import math
from collections.abc import Sequence

import keras
import tensorflow as tf

from marl.learners.settings.unreal import UnrealSettings
from marl.networks import Groups, merge_leading, split_leading
from marl.ops import Tensor
from marl_envs import TeamSpec

_CHANNELS = 32
_REWARD_UNITS = 128


class Deconvolution(keras.layers.Layer):
    """Rows `[R, H]` to `[R, cells, outputs]`: a dense layer to a coarse map, which is then doubled."""

    def __init__(self, grid: Sequence[int], outputs: int) -> None:
        super().__init__()
        self._grid = tuple(grid)
        self._coarse = [max(1, math.ceil(side / 2) - 1) for side in grid]  # a side of s becomes 2 s + 2
        self.dense = keras.layers.Dense(math.prod(self._coarse) * _CHANNELS, activation="relu")
        self.deconvolution = keras.layers.Conv2DTranspose(outputs, 4, 2)
        self.built = True

    def call(self, x: Tensor) -> Tensor:
        height, width = self._grid
        x = self.deconvolution(tf.reshape(self.dense(x), [-1, *self._coarse, _CHANNELS]))
        return tf.reshape(x[:, :height, :width], [-1, height * width, x.shape[-1]])


class ChangeHead(keras.layers.Layer):
    """So many `outputs` for each cell: first those of each image, row by row, and then each feature."""

    def __init__(self, spec: TeamSpec, config: UnrealSettings, outputs: int) -> None:
        super().__init__()
        self._groups = Groups(spec, config.sharing)
        self._shape = (spec.obs_size, outputs)
        cell = config.pixel_control.cell or 1
        grids = [[side // cell for side in image.shape[:2]] for image in spec.obs_images]
        self.images = [[Deconvolution(grid, outputs) for grid in grids] for _ in self._groups.members]
        self.vectors = [
            keras.layers.Dense(spec.obs_size * outputs) for _ in self._groups.members if spec.obs_size
        ]
        self.built = True

    def call(self, hidden: Tensor) -> Tensor:
        """Give `[B, t, N, cells, outputs]`, from the actor's `hidden [B, t, N, H]`."""
        groups = []
        for g, members in enumerate(self._groups.members):
            x = merge_leading(self._groups.take(merge_leading(hidden), g))
            parts = [layer(x) for layer in self.images[g]]
            parts += [tf.reshape(self.vectors[g](x), [-1, *self._shape])] if self.vectors else []
            cells = tf.concat(parts, axis=1)
            groups.append(tf.reshape(cells, [-1, len(members), *cells.shape[1:]]))
        return split_leading(self._groups.join(groups), hidden)


class RewardHead(keras.layers.Layer):
    """Reads what the actor's core would read at the last few steps, and no hidden state."""

    def __init__(self, spec: TeamSpec, config: UnrealSettings) -> None:
        super().__init__()
        self._groups = Groups(spec, config.sharing)
        self._history = config.reward_prediction.history
        self.dense = [keras.layers.Dense(_REWARD_UNITS, activation="relu") for _ in self._groups.members]
        self.heads = [keras.layers.Dense(3) for _ in self._groups.members]
        self.built = True

    def call(self, features: Tensor) -> Tensor:
        """Give logits `[B, T, N, 3]` for a low, usual and high reward, from `features [B, T, N, F]`.

        A sequence's first step stands in for those before it.
        """
        frames = [features]
        while len(frames) < self._history:
            frames.insert(0, tf.concat([frames[0][:, :1], frames[0][:, :-1]], axis=1))
        steps = merge_leading(tf.concat(frames, axis=-1))
        layers = enumerate(zip(self.dense, self.heads, strict=True))
        logits = [head(dense(self._groups.take(steps, g))) for g, (dense, head) in layers]
        return split_leading(self._groups.join(logits), features)
