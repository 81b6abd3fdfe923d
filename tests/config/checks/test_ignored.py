"""Keys that are accepted and do nothing."""

from dataclasses import replace

import pytest

from marl.algorithms import parse_config
from marl.config import yaml_file
from marl.config.checks.ignored import warn_of_ignored
from marl.config.sources import override, read_config
from marl.config.yaml_file import Document
from tests.support import PAIR


@pytest.fixture
def warned(caplog):
    def warned(document, spec=PAIR):
        caplog.clear()
        warn_of_ignored(document, parse_config(document).resolved(spec).model_dump(), spec)
        return caplog.messages

    return warned


@pytest.mark.parametrize(
    ("algo", "key", "value", "idle", "working"),
    [
        ("qmix", "priorities.beta", 0.9, {}, {"priorities.alpha": 0.6}),
        ("qmix", "ray_files", ["maps"], {}, {"runner": "ray"}),
        ("qmix", "grad_clip_by", "variable", {"grad_clip": None}, {}),
        ("qmix", "agent_id", True, {"sharing": "none"}, {}),
        ("qmix", "hidden_size", 9, {"core": "none", "layers": [8]}, {"core": "gru", "layers": [8]}),
        ("qmix", "activation", "elu", {"layers": 0}, {}),
        ("qmix", "epsilon.end", 0.3, {"epsilon.shape": "piecewise", "epsilon.points": [[0, 1]]}, {}),
        ("qmix", "lr_schedule.steps", 9, {"lr_schedule.shape": "constant"}, {}),
        ("ppo", "epsilon.steps", 9, {}, {"epsilon.start": 0.1}),
        ("async_dqn", "epsilon_spread", 3, {"actors": 1}, {}),
        ("wqmix", "weighting", "central", {"alpha": 1}, {}),
        ("impala", "c_clip", 2, {"td_lambda": 0}, {}),
        ("muzero", "exploration.root_alpha", 1, {"exploration.root_noise": 0}, {}),
    ],
)
def test_a_key_warns_only_where_it_does_nothing(warned, algo, key, value, idle, working):
    given = override(Document({"algo": algo}), {key: value})
    assert [message.split(" has no effect")[0] for message in warned(override(given, idle))] == [key]
    assert warned(override(given, working)) == []


def test_the_env_can_leave_a_key_idle(warned):
    given = Document({"algo": "ppo", "initial_std": 1, "max_episode_steps": 99}, {"initial_std": "line 2"})
    assert warned(given, replace(PAIR, max_episode_steps=50)) == [
        "line 2: initial_std has no effect, since the actions are discrete.",
        "max_episode_steps has no effect, since the env itself ends its episodes after 50 steps.",
    ]


def test_a_runs_own_config_is_silent_but_a_flag_over_it_is_not(warned, tmp_path):
    config = parse_config(Document({"algo": "ppo", "initial_std": 1})).resolved(PAIR)
    (tmp_path / "config.yaml").write_text(yaml_file.dump(config.model_dump()), encoding="utf-8")
    document = read_config(tmp_path / "config.yaml")
    assert warned(document) == warned(Document(document.values)) == []
    assert len(warned(override(document, {"initial_std": 2}))) == 1
