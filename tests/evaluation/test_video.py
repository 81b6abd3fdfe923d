import sys

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence

from marl import InputError
from marl.evaluation import video
from marl.evaluation.scoring import evaluate
from tests.runs import UNEVEN


def film(path, env=UNEVEN, episodes=5):
    return evaluate("random", episodes, settings={"env": env}, video=path)


def test_a_gif_shows_the_first_episode_from_start_to_end_and_changes_no_score(tmp_path):
    assert film(tmp_path / "new/a.gif") == film(None)
    with Image.open(tmp_path / "new/a.gif") as gif:
        shades = [int(np.array(frame.convert("L"))[0, 0]) for frame in ImageSequence.Iterator(gif)]
        assert gif.size == (240, 144)
    assert shades == [25 * t for t in range(int(film(None, episodes=1).length_mean) + 1)]


def test_an_mp4_of_a_real_env_needs_no_display(tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    film(tmp_path / "a.mp4", "mpe/simple_spread", 1)
    _, *frames = imageio_ffmpeg.read_frames(str(tmp_path / "a.mp4"))
    assert len(frames) == 26 and frames[0] != frames[-1]


def test_a_long_gif_is_cut_and_says_so(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(video, "_MOST_GIF_FRAMES", 2)
    film(tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == 2 and "stops after 2" in caplog.text


def test_a_video_that_cannot_be_made_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    (tmp_path / "old.gif").touch()
    cases = {"a.avi": "must end in", "old.gif": "never overwritten", "a.mp4": "pip install imageio-ffmpeg"}
    for name, message in (cases | {"a.gif": "draws no picture"}).items():
        with pytest.raises(InputError, match=message):
            film(tmp_path / name, "games/two_step")
    assert list(tmp_path.iterdir()) == [tmp_path / "old.gif"]
