import math

import numpy as np
import pytest
from PIL import Image

from marl.training.curve import draw_curve, ticks
from tests.support import make_config


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0, 1, [0, 0.2, 0.4, 0.6, 0.8, 1]),
        (-73, -26, [-80, -70, -60, -50, -40, -30, -20]),
        (0, 0, [-1, -0.5, 0, 0.5, 1]),
    ],
)
def test_ticks_are_round_and_cover_the_values(low, high, expected):
    assert ticks(low, high) == pytest.approx(expected)


def test_a_rising_score_is_drawn_rising(tmp_path):
    rows = [{"step": 0, "eval_return_mean": -5.0}, {"step": 50, "return_mean": math.nan}]
    rows.append({"step": 100, "eval_return_mean": 5.0})
    draw_curve(rows, make_config(algo="qmix", env="games/two_step"), tmp_path / "curve.png")
    is_blue = (np.asarray(Image.open(tmp_path / "curve.png")) == (0x00, 0x72, 0xB2)).all(axis=-1)
    assert is_blue[:, 150].argmax() > is_blue[:, 400].argmax() > 0
