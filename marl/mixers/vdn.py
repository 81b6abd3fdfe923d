"""VDN (Sunehag et al. 2018)."""

import tensorflow as tf

from marl.mixers import Mixer, MixerInputs


class VDN(Mixer):
    """The sum of the agents' values."""

    def call(self, inputs: MixerInputs) -> tf.Tensor:
        return tf.reduce_sum(inputs.chosen_q, axis=-1)
