"""Keys that are given and can do nothing."""

from dataclasses import replace

import pytest

from marl import InputError
from marl.algorithms import parse_config
from marl.config import yaml_file
from marl.config.checks.ignored import refuse_ignored
from marl.config.sources import override, read_config
from marl.config.yaml_file import Document
from tests.support import PAIR


def refused(document, spec=PAIR):
    try:
        refuse_ignored(document, parse_config(document).resolved(spec).model_dump(), spec)
    except InputError as error:
        return str(error).splitlines()
    return []


@pytest.mark.parametrize(
    ("algo", "key", "value", "idle", "working"),
    [
        ("qmix", "priorities.beta", 0.9, {}, {"priorities.alpha": 0.6}),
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
def test_a_key_is_refused_only_where_it_does_nothing(algo, key, value, idle, working):
    given = override(Document({"algo": algo}), {key: value})
    assert [message.split(" would be")[0] for message in refused(override(given, idle))] == [key]
    assert refused(override(given, working)) == []


def test_the_env_can_leave_a_key_idle():
    values = {"algo": "ppo", "initial_std": 1, "max_episode_steps": 99}
    given = Document(values, {key: f"line {i + 1}" for i, key in enumerate(values)})
    assert refused(given, replace(PAIR, max_episode_steps=50)) == [
        "line 2: initial_std would be ignored, since the actions are discrete. Remove it.",
        "line 3: max_episode_steps would be ignored, since the env itself ends its episodes after 50 "
        "steps. Remove it.",
    ]


def test_a_runs_own_config_is_silent_but_a_flag_over_it_is_not(tmp_path):
    config = parse_config(Document({"algo": "ppo", "initial_std": 1})).resolved(PAIR)
    (tmp_path / "config.yaml").write_text(yaml_file.dump(config.model_dump()), encoding="utf-8")
    document = read_config(tmp_path / "config.yaml")
    assert refused(document) == refused(Document(document.values)) == []
    assert len(refused(override(document, {"initial_std": 2}))) == 1


def test_a_flag_may_switch_off_what_a_file_sets(caplog):
    file = Document(
        {"algo": "qmix", "priorities": {"beta": 1}}, dict.fromkeys(["algo", "priorities.beta"], "a")
    )
    assert refused(override(file, {"seed": 1})) and not caplog.messages
    assert refused(override(file, {"priorities.alpha": 0})) == []
    assert caplog.messages == ["a: priorities.beta has no effect, since priorities.alpha is 0."]
