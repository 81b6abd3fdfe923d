"""Converts an env's images to uint8 `[H, W, C]`, with optional resizing and greyscale."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from marl_envs.codec.spaces import Description
from marl_envs.errors import InputError


class ImageFormat:
    """Converts the images of one space. `shape` is that of the result."""

    def __init__(self, space: Description, resize: Sequence[int] | None, greyscale: bool) -> None:
        self.high: int = space["high"]
        self._bounds = [np.array(bound) for bound in space.get("bounds", ())]
        shape = tuple(space["shape"])
        self._own_shape = shape
        self._channels_first = not space.get("hwc") and _channels_first(shape)
        if self._channels_first:
            shape = (*shape[1:], shape[0])
        height, width, channels = (*shape, 1)[:3]
        self._grey = greyscale and channels == 3
        self._size = (resize[1], resize[0]) if resize and tuple(resize) != (height, width) else None
        self.shape = (*(resize or (height, width)), 1 if self._grey else channels)
        if self._grey or self._size:
            _check_pillow()

    def convert(self, value: Any) -> np.ndarray:
        """Convert the env's image `value` to uint8 `[H, W, C]`. Raise ValueError if it breaks its space."""
        image = np.asarray(value)
        if image.shape != self._own_shape:
            raise ValueError(f"its shape is {image.shape}, but its space says {self._own_shape}")
        if self._bounds:
            low, high = self._bounds
            image = (255 * (image - low) / np.where(high > low, high - low, 1)).round().clip(0, 255)
        if image.dtype != np.uint8:
            if not (image.min() >= 0 and image.max() <= 255):
                raise ValueError("it is an image, but holds NaN or values outside 0 to 255")
            image = image.astype(np.uint8)
        image = image.transpose(1, 2, 0) if self._channels_first else np.atleast_3d(image)
        return self._transform(image) if self._grey or self._size else image

    def _transform(self, image: np.ndarray) -> np.ndarray:
        from PIL import Image

        if self._grey:
            planes = [Image.fromarray(image).convert("L")]
        elif image.shape[2] == 3:
            planes = [Image.fromarray(image)]
        else:
            planes = [Image.fromarray(image[:, :, c]) for c in range(image.shape[2])]
        if self._size:
            # Small values are flags or labels, which an average would turn into other ones.
            method = Image.Resampling.BOX if self.high == 255 else Image.Resampling.NEAREST
            planes = [plane.resize(self._size, method) for plane in planes]
        return np.dstack([np.asarray(plane) for plane in planes])


def _check_pillow() -> None:
    """Raise `InputError` if Pillow is missing, as it may be in a program that only serves an export."""
    try:
        import PIL  # noqa: F401
    except ImportError:
        raise InputError(
            "Resizing an image, or making it grey, needs Pillow.\nInstall it with: pip install pillow"
        ) from None


def _channels_first(shape: tuple[int, ...]) -> bool:
    """Guess whether a shape is `[C, H, W]`: it is if it has square planes, or a few large ones."""
    if len(shape) != 3 or shape[0] >= min(shape[1:]):
        return False
    return shape[2] > 4 and (shape[1] == shape[2] or shape[0] <= 4)
