"""Settings in JSON files."""

import json

from marl.config import stored


def test_arguments_survive_json():
    settings = {
        "env_args": {"costs": {0: 1.5}},
        "mixer_args": {"gap": float("nan")},
        "encoder_args": {"a": 1},
    }
    text = json.dumps(stored.to_json(settings), allow_nan=False)
    assert repr(stored.from_json(json.loads(text))) == repr(settings)
    assert json.loads(text)["encoder_args"] == {"a": 1}
