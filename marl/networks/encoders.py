"""Layers that turn observations or states into feature rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from marl.batch import Tensor, Tensors
from marl.config.keys import NetworkSettings
from marl.config.objects import resolve
from marl.errors import InputError, one_line
from marl_envs import Image

_ATARI = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]  # Mnih et al. 2015
_SMALL = [(16, 3, 1)]  # Young and Tian 2019


class CNN(keras.layers.Layer):
    """Convolutions over one image `[R, H, W, C]` of values from 0 to 1, flattened to `[R, F]`."""

    def __init__(self, shape: Sequence[int], kind: Any) -> None:
        super().__init__()
        size = (shape[0], shape[1])
        if kind == "auto":
            kind = "atari" if min(size) >= 36 else "small" if min(size) >= 3 else []
        stack: list[tuple[int, Any, int, str]]
        if kind == "fully_convolutional":
            # The last kernel spans what is left, so the dense head on its 1 × 1 map is a 1 × 1 convolution.
            stride = 4 if min(size) >= 64 else 2
            left = tuple(math.ceil(math.ceil(side / stride) / 2) for side in size)
            stack = [(16, 2 * stride, stride, "same"), (32, 4, 2, "same"), (256, left, 1, "valid")]
        else:
            layers = {"atari": _ATARI, "small": _SMALL}[kind] if isinstance(kind, str) else kind
            stack = [(filters, kernel, stride, "valid") for filters, kernel, stride in layers]
            side = min(size)
            for _, kernel, stride in layers:
                if kernel > side:
                    raise InputError(
                        f"cnn: a kernel of {kernel} does not fit what is left of a {size[0]} × {size[1]} "
                        "image. Use `cnn: auto`, smaller kernels or strides, or `resize`."
                    )
                side = (side - kernel) // stride + 1
        self.convolutions = [keras.layers.Conv2D(*layer, activation="relu") for layer in stack]
        self.built = True

    def call(self, x: Tensor) -> Tensor:
        for convolution in self.convolutions:
            x = convolution(x)
        return tf.reshape(x, [-1, math.prod(x.shape[1:])])


class Encoder(keras.layers.Layer):
    """Joins the vector `arrays[key]` with the features of each image `arrays[f"{key}_image{i}"]`."""

    def __init__(self, key: str, images: Sequence[Image], settings: NetworkSettings) -> None:
        super().__init__()
        self.key = key
        self.images = tuple(images)
        self.custom = _custom_encoder(settings) if key == "obs" and settings.encoder else None
        self.cnns = [CNN(image.shape, settings.cnn) for image in images if self.custom is None]
        self.built = True

    def call(self, arrays: Tensors, training: bool = False) -> Tensor:
        vector = {self.key: arrays[self.key]} if self.key in arrays else {}
        images = {
            image.name: tf.cast(arrays[f"{self.key}_image{i}"], tf.float32) * (1 / image.high)
            for i, image in enumerate(self.images)
        }
        if self.custom is None:
            features = [cnn(image) for cnn, image in zip(self.cnns, images.values(), strict=True)]
            return tf.concat([*vector.values(), *features], axis=1)
        inputs = vector | images
        try:
            encoded = self.custom(
                inputs if len(inputs) > 1 else next(iter(inputs.values())), training=training
            )
            return tf.reshape(encoded, [-1, math.prod(encoded.shape[1:])])
        except Exception as error:
            shapes = {name: list(x.shape[1:]) for name, x in inputs.items()}
            raise InputError(
                f"The encoder {type(self.custom).__name__} fails on rows of {shapes}. {one_line(error)}. "
                "Its call must map them to one tensor with TensorFlow or Keras ops."
            ) from error


def _custom_encoder(settings: NetworkSettings) -> keras.layers.Layer:
    factory = resolve(settings.encoder or "", "encoder")
    try:
        encoder = factory(**settings.encoder_args)
    except TypeError as error:
        raise InputError(
            f"Cannot build the encoder {settings.encoder}: {error}. Check encoder_args."
        ) from None
    if not isinstance(encoder, keras.layers.Layer):
        raise InputError(f"The encoder {settings.encoder} is not a Keras layer. Subclass keras.layers.Layer.")
    return encoder
