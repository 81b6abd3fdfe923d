"""Pixel control (Jaderberg et al. 2016): Q-learning where the reward is how much a cell changes."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from marl import ops
from marl.learners.settings.unreal import PixelControl
from marl.networks import TeamNetwork
from marl.ops import Tensor, Tensors
from marl_envs import TeamSpec

_LEVELS = 3  # a continuous control counts as a choice of the low, middle or high third of its range


def cell_change(images: Tensor, cell: int) -> Tensor:
    """Give each cell's mean absolute change `[B, T, N, cells]` in `images [B, T + 1, N, H, W, C]`.

    The cells cover the middle of an image whose sides they do not divide.
    """
    *_, height, width, channels = images.shape
    rows = height // cell
    columns = width // cell
    top = height % cell // 2
    left = width % cell // 2
    change = tf.abs(images[:, 1:] - images[:, :-1])
    flat = tf.reshape(change, [-1, height, width, channels])[:, top:, left:]
    means = tf.reduce_mean(tf.nn.avg_pool2d(flat, cell, cell, "VALID"), axis=-1)
    return tf.reshape(means, [tf.shape(change)[0], tf.shape(change)[1], images.shape[2], rows * columns])


class ChangeValues:
    """A cell's Q-value is its V plus one centred advantage for each branch of the action.

    Attributes:
        outputs: What the head must give for each cell: the advantages of all branches, and then V.
    """

    def __init__(self, spec: TeamSpec, settings: PixelControl) -> None:
        self._spec = spec
        self._settings = settings
        self._sizes = [*spec.action_sizes, *[_LEVELS] * spec.n_controls]
        self._used = ops.used_controls(spec)
        self.outputs = sum(self._sizes) + 1

    def errors(self, batch: Tensors, actor: TeamNetwork, outputs: Tensor) -> Tensor:
        """Squared errors `[B, T, N]`, summed over the cells of images and averaged over a vector's features.

        `outputs` is the head's, `[B, T + 1, N, cells, outputs]`.
        """
        taken, best = self.values(batch, outputs)
        errors = tf.square(taken - self.targets(batch, self.changes(batch, actor), best))
        features = self._spec.obs_size
        shares = np.ones(errors.shape[-1], np.float32)
        shares[len(shares) - features :] /= max(features, 1)
        return tf.reduce_sum(errors * shares, axis=-1)

    def changes(self, batch: Tensors, actor: TeamNetwork) -> Tensor:
        """Give `[B, T, N, cells]`: of images scaled to 0–1, and of the vector as the network is given it."""
        spec = self._spec
        parts = []
        frames = spec.native.get("frames", {}).get("frame_stack", 1)
        for i, image in enumerate(spec.obs_images):
            newest = batch[f"obs_image{i}"][..., -(image.shape[2] // frames) :]
            parts.append(cell_change(tf.cast(newest, tf.float32), self._settings.cell or 1) / image.high)
        if spec.obs_size:
            seen = actor.scaled_obs(batch)
            parts.append(tf.abs(seen[:, 1:] - seen[:, :-1]))
        return tf.concat(parts, axis=-1)

    def values(self, batch: Tensors, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Q of the action taken, `[B, T, N, cells]`, and of the best legal one, `[B, T + 1, N, cells]`."""
        actions, legal = self._choices(batch)
        actions = tf.pad(actions, [[0, 0], [0, 1], [0, 0], [0, 0]])[:, :, :, None]
        masks = tf.split(legal[:, :, :, None], self._sizes, axis=-1)
        *branches, value = tf.split(outputs, [*self._sizes, 1], axis=-1)
        taken = best = 0.0
        for k, (advantages, mask) in enumerate(zip(branches, masks, strict=True)):
            q = ops.dueling(tf.concat([advantages, value / len(branches)], axis=-1), mask)
            taken += ops.pick(q, actions[..., k])
            best += tf.reduce_max(tf.where(mask, tf.stop_gradient(q), -1e9), axis=-1)
        real = ops.real_observations(batch)[..., None, None]
        return (taken * real)[:, :-1], best * real

    def targets(self, batch: Tensors, changes: Tensor, best: Tensor) -> Tensor:
        """n-step returns `[B, T, N, cells]`. They stop where an agent leaves: a blank view is no change."""
        settings = self._settings
        present = batch[ops.presence_key(self._spec)]
        stays = tf.cast(present[:, :-1] & present[:, 1:], tf.float32)[..., None]
        goes_on = 1 - tf.cast(batch["terminated"], tf.float32)[..., None, None]
        mask = tf.cast(batch["mask"], tf.float32)[..., None, None]
        inputs = (changes * stays, settings.gamma * stays * goes_on, best, mask)
        if settings.n_step:
            return ops.n_step_returns(*inputs, settings.n_step)
        return ops.lambda_returns(*inputs, 1.0)

    def _choices(self, batch: Tensors) -> tuple[Tensor, Tensor]:
        """Give the choice in each branch, `[B, T, N, K]`, and the legal ones, `[B, T + 1, N, sum(sizes)]`."""
        actions, legal = ([batch[key]] if self._spec.action_sizes else [] for key in ("actions", "legal"))
        if self._spec.n_controls:
            free = batch["acting"][..., None] & self._used
            levels = tf.clip_by_value((batch["controls"] + 1) * (_LEVELS / 2), 0, _LEVELS - 1)
            actions.append(tf.where(free[:, :-1], tf.cast(levels, tf.int32), 0))
            control, level = np.divmod(np.arange(self._spec.n_controls * _LEVELS), _LEVELS)
            legal.append(tf.gather(free, control, axis=-1) | (level == 0))
        return tf.concat(actions, axis=-1), tf.concat(legal, axis=-1)
