"""Write frames as a GIF or an MP4, with no display."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

import numpy as np
from PIL import Image

from marl.errors import InputError
from marl.extras import require
from marl.files import atomic, new_path

log = logging.getLogger("marl")

_FRAMES_PER_SECOND = 10
_SMALLEST_SIDE = 240
_LARGEST_GIF_SIDE = 480
_MOST_GIF_FRAMES = 2000  # Pillow holds them all


def video_path(name: str | Path) -> Path:
    """Check early that a video can be written under this name, and return its path."""
    suffix = Path(name).suffix.lower()
    if suffix not in (".gif", ".mp4"):
        raise InputError(f"--video {name}: the name must end in .gif or .mp4.")
    if suffix == ".mp4":
        require("video", "An MP4 (unlike a GIF)", "imageio_ffmpeg")
    return new_path(name, "--video")


def write_video(path: Path, frames: Iterator[np.ndarray]) -> None:
    """Write uint8 `frames [H, W, 3]`. Small ones are enlarged by a whole factor, to stay sharp."""
    first = next(frames)
    gif = path.suffix.lower() == ".gif"
    side = max(first.shape[:2])
    enlargement = -(-_SMALLEST_SIDE // side)  # rounded up
    factor = min(enlargement, _LARGEST_GIF_SIDE / side if gif else np.inf)
    height, width = (2 * max(1, round(n * factor / 2)) for n in first.shape[:2])  # H.264 needs even sides
    method = Image.Resampling.NEAREST if factor >= 1 else Image.Resampling.BOX
    pictures = (Image.fromarray(frame).resize((width, height), method) for frame in chain([first], frames))
    with atomic(path, new=True) as temporary:
        if gif:
            _write_gif(temporary, pictures)
        else:
            _write_mp4(temporary, pictures, (width, height))


def _write_gif(path: Path, pictures: Iterator[Image.Image]) -> None:
    rest = islice(pictures, _MOST_GIF_FRAMES - 1)
    next(pictures).save(
        path, "GIF", save_all=True, append_images=rest, duration=1000 // _FRAMES_PER_SECOND, loop=0
    )
    if next(pictures, None) is not None:
        log.warning(f"The GIF stops after {_MOST_GIF_FRAMES:,} frames. An MP4 holds the whole episode.")


def _write_mp4(path: Path, pictures: Iterable[Image.Image], size: tuple[int, int]) -> None:
    import imageio_ffmpeg

    name = str(path.absolute())
    writer = imageio_ffmpeg.write_frames(
        name,
        size,
        fps=_FRAMES_PER_SECOND,
        macro_block_size=2,
        ffmpeg_log_level="error",
        output_params=["-f", "mp4"],
    )
    with closing(writer):
        writer.send(None)
        for picture in pictures:
            writer.send(picture.tobytes())
    with closing(imageio_ffmpeg.read_frames(name)) as reader:
        # ffmpeg's exit status is not reported, but a file that it left unfinished cannot be opened.
        next(reader)
