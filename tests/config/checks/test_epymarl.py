"""Configs with EPyMARL's keys."""

import runpy
from pathlib import Path

import pytest

from marl import InputError
from marl.algorithms import parse_config
from marl.config import yaml_file
from marl.config.sources import override
from marl.config.yaml_file import Document


def advice_for(values):
    """What the message says to write in place of each key."""
    with pytest.raises(InputError, match="EPyMARL") as refusal:
        parse_config(Document(values))
    pairs = (line.strip().split("  ->  ") for line in str(refusal.value).splitlines()[1:-1])
    return {theirs.partition(":")[0]: ours for theirs, ours in pairs}


def followed(values):
    """The config of someone who does just what the message says."""
    advice = advice_for(values)
    ours = {key: value for key, value in values.items() if key not in advice}
    for text in advice.values():
        if not text.startswith("remove it"):
            ours |= yaml_file.read_value(f"{{{text}}}", "the advice")
    return parse_config(override(Document({}), ours))


def test_following_the_one_message_gives_the_same_q_learner():
    config = followed(
        {
            "name": "qmix_ns",
            "env": "gymma",
            "env_args": {"key": "pz-mpe-simple-spread-v3", "time_limit": 20, "N": 4, "seed": None},
            "runner": "episode",
            "learner": "q_learner",
            "t_max": 7000,
            "buffer_size": 300,
            "batch_size": 8,
            "epsilon_finish": 0.2,
            "target_update_interval_or_tau": 50,
            "use_rnn": False,
            "standardise_returns": False,
            "mixing_embed_dim": 16,
            "use_tensorboard": True,
        }
    )
    assert (config.algo, config.sharing, config.core, config.steps) == ("qmix", "none", "none", 7000)
    assert (config.env, config.env_args, config.max_episode_steps) == ("mpe/simple_spread", {"N": 4}, 20)
    assert (config.buffer_episodes, config.batch_size, config.epsilon.end) == (300, 8, 0.2)
    assert (config.target.every, config.target.tau, config.mixer_args) == (50, 1, {"embed": 16})


def test_no_hint_names_a_key_that_the_algorithm_lacks():
    theirs = {"name": "mappo", "buffer_size": 10, "batch_size": 10, "q_nstep": 5, "eps_clip": 0.1}
    config = followed(theirs | {"target_update_interval_or_tau": 0.01, "critic_type": "ac_critic"})
    assert (config.clip, config.critic) == (0.1, "obs")
    assert advice_for(theirs)["buffer_size"] == "remove it: mappo has no `buffer_episodes`"
    assert followed({"name": "ia2c", "q_nstep": 5}).n_step == 5


@pytest.mark.parametrize(
    ("key", "value", "ours"),
    [
        ("buffer_size", 9, "buffer_episodes: 9"),
        ("target_update_interval_or_tau", 0.01, "target.tau: 0.01"),
        ("mac", "non_shared_mac", "sharing: none"),
    ],
)
def test_one_stray_key_among_ours_gets_its_hint(key, value, ours):
    assert advice_for({"algo": "vdn", "lr": 0.1, key: value}) == {key: ours}


def test_the_page_shows_our_current_defaults():
    maker = runpy.run_path(str(Path(__file__).parents[3] / "docs" / "make_reference.py"))
    assert maker["EPYMARL"].read_text(encoding="utf-8") == maker["epymarl_page"](), "run `make reference`"
