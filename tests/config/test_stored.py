"""Stored configs keep their meaning when keys are added."""

import json
from pathlib import Path

import pytest

from marl.algorithms import RECIPES, parse_config
from marl.config import stored
from marl.config.base import keys_of
from marl.config.sources import override, read_config
from marl.config.yaml_file import Document
from marl.store.folder import RunFolder
from tests.support import PAIR, make_config
from tests.surface import recorded

FIXTURES = Path(__file__).parents[1] / "fixtures" / "v1"


@pytest.fixture
def old_file(monkeypatch):
    """A released run's config, as if three of its keys had come later."""
    added = {"double_q": False, "target.every": lambda values: values["num_envs"], "entropy": 0.5}
    monkeypatch.setattr(stored, "RELEASED", stored.RELEASED | added)
    monkeypatch.setattr(stored, "_LATER_KEYS", {"double_q"})
    document = read_config(FIXTURES / "run" / "config.yaml")
    del document.values["double_q"], document.values["target"]["every"]
    return document


def test_a_runs_own_file_gets_the_released_behaviour_of_the_keys_that_it_lacks(old_file):
    config = parse_config(old_file)
    assert (config.double_q, config.target.every, config.target.tau) == (False, 5, 0.02)
    assert config.kernels == "fused"


def test_a_key_that_is_given_wins(old_file):
    config = parse_config(override(old_file, {"double_q": True, "kernels": "plain"}))
    assert (config.double_q, config.kernels) == (True, "plain")


def test_a_short_file_gets_todays_defaults_unless_it_is_known_to_be_stored(old_file):
    short = Document({"algo": "qmix", "num_envs": 3, "kernels": "auto"})
    assert (parse_config(short).double_q, parse_config(short).kernels) == (True, "auto")
    assert parse_config(short, is_stored=True).double_q is False


@pytest.mark.parametrize("algo", RECIPES)
def test_what_is_stored_today_is_complete_and_needs_nothing(algo):
    values = (
        make_config(algo=algo, **({"dataset": "data.h5"} if algo == "bc" else {})).resolved(PAIR).model_dump()
    )
    assert stored.is_complete(values)
    assert stored.upgraded(values, keys_of(RECIPES[algo].config)) == values


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("**/config.yaml")), ids=lambda file: file.parent.name)
def test_train_reads_a_released_file_as_resume_does(file):
    assert parse_config(read_config(file)) == RunFolder(file.parent).config()


def test_the_table_names_real_keys():
    assert {line.split()[1] for line in recorded() if line.startswith("key ")} >= stored.RELEASED.keys()


def test_arguments_survive_json():
    settings = {
        "env_args": {"costs": {0: 1.5}},
        "mixer_args": {"gap": float("nan")},
        "encoder_args": {"a": 1},
    }
    text = json.dumps(stored.to_json(settings), allow_nan=False)
    assert repr(stored.from_json(json.loads(text))) == repr(settings)
    assert json.loads(text)["encoder_args"] == {"a": 1}
