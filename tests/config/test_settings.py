from dataclasses import replace

import pytest

from marl import InputError
from marl.algorithms import ALGORITHMS, parse_config
from marl.config import yaml_file
from marl.config.checks.ignored import refuse_ignored
from marl.config.schedule import Schedule
from marl.config.sources import override, parse_assignments, read_config, shipped_configs
from marl.training import planning
from tests.support import PAIR, make_config


@pytest.fixture
def from_file(tmp_path):
    def from_file(text, *assignments):
        (tmp_path / "c.yaml").write_text(text, encoding="utf-8")
        return parse_config(override(read_config(tmp_path / "c.yaml"), parse_assignments(assignments)))

    return from_file


def test_flags_win_over_the_file_and_the_file_over_the_defaults(from_file):
    config = from_file(
        "algo: QMIX\nlr: 1e-2\nepsilon: {end: 0.2}\nepsilon.steps: 1e3\ncore: None",
        "lr=5e-4",
        "double_q=false",
    )
    assert (config.algo, config.lr, config.double_q, config.core) == ("qmix", 5e-4, False, "none")
    assert (config.epsilon.start, config.epsilon.end, config.epsilon.steps) == (1, 0.2, 1000)


def test_every_problem_is_listed_or_counted(from_file):
    with pytest.raises(InputError) as refusal:
        from_file("algo: qmix\n" + "".join(f"key{i}: 1\n" for i in range(23)))
    lines = str(refusal.value).splitlines()
    assert ("'key19'" in lines[19], lines[20:]) == (True, ["3 more are not shown."])
    with pytest.raises(InputError, match=r"(?s)'clip' would be ignored.*'entropy' would be ignored"):
        from_file("algo: qmix\nclip: 1\nentropy: 1")


def test_flags_reach_numbered_keys(from_file):
    text = "algo: qmix\nenv_args: {costs: {0: 1, 1: 2}}"
    config = from_file(text, "env_args.costs.1=5", "env_args.fees={3: 4}", "env_args.c=#ff0000")
    assert config.env_args == {"costs": {0: 1, 1: 5}, "fees": {3: 4}, "c": "#ff0000"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("algo: qmx", "line 1: There is no algorithm 'qmx'. Did you mean 'qmix'"),
        ("algoo: qmix", "'algoo' is not a setting.*'algo'"),
        ("algo: qmix\nbatchsize: 3", "line 2: .*Did you mean 'batch_size'"),
        ("algo: qmix\nepsilon:\n  strat: 1", "line 3: .*Did you mean 'epsilon.start'"),
        ("algo: qmix\nsharing: group", "line 2: .*Did you mean 'groups'"),
        ("algo: ppo\nbuffer_episodes: 3", "line 2: 'buffer_episodes' would be ignored by ppo.*qmix"),
        ("algo: iql\nlearning_rate: 0.1", "Did you mean 'lr'"),
        ("algo: muzero\ncore: gru", "ignored by muzero. Remove it"),
        ("base: {algo: iql}\nseeds: [1]", "is a sweep.*marl-run sweep"),
        ("algo: iql\nmixer: qmix", "'mixer' would be ignored by iql"),
        ("algo: qmix\nsteps: true", "line 2: steps: expected a number"),
        ("algo: qmix\nsteps: 1.5", "line 2: steps: .*integer"),
        ("algo: qmix\nlr: nan", "line 2: lr: .*finite"),
        ("algo: qmix\ngamma: 1.5", "line 2: gamma: .*less than or equal to 1"),
        ("algo: qmix\ntarget: 200", "group of settings.*target.every"),
        ("algo: qmix\nepsilon: 2", "probability"),
        ("algo: qmix\nepsilon: {start: 2}", "probability"),
        ("algo: qmix\nepsilon: {end: 0}\nepsilon.end: 1", "line 3: 'epsilon.end' is given twice"),
        ("algo: qmix\nn_step: 3\ntd_lambda: 0.5", "two kinds of target"),
        ("algo: qmix\noptimizer: {centred: true}", "only RMSProp"),
    ],
)
def test_bad_settings_are_refused_with_place_cause_and_remedy(from_file, text, message):
    with pytest.raises(InputError, match=message):
        from_file(text)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"burn_in": 3}, "burn_in would be ignored"),
        ({"cnn": "atari"}, "no images"),
        ({"exploration.noise.start": 0.1}, "actions are discrete"),
        ({"obs.parts.speed.scale": 2}, "has no 'speed'"),
    ],
)
def test_settings_that_this_env_would_ignore_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        make_config(algo="qmix", **settings).resolved(replace(PAIR, max_episode_steps=25))


@pytest.mark.parametrize(("limit", "gamma"), [(25, 0.9), (500, 0.95), (None, 0.95)])
def test_a_teams_q_learner_keeps_its_horizon_short(limit, gamma):
    assert make_config(algo="qmix").resolved(replace(PAIR, max_episode_steps=limit)).gamma == gamma


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_a_resolved_config_reads_back_complete(algo, from_file):
    config = make_config(algo=algo, steps=12_345, **({"dataset": "data.h5"} if algo in ("bc", "icq") else {}))
    team = planning.probe(config.replaced(env="games/news_feed")) if algo == "rec_dqn" else PAIR
    config = config.resolved(team)
    again = from_file(yaml_file.dump(config.model_dump()))
    assert again.model_dump() == config.model_dump()
    again = again.replaced(steps=100 * again.steps).resolved(team)
    assert again.model_dump(exclude={"steps"}) == config.model_dump(exclude={"steps"})


def test_a_target_that_was_given_replaces_the_usual_one():
    config = make_config(algo="dqn", td_lambda=0.5).resolved(PAIR)
    assert (config.td_lambda, config.n_step) == (0.5, None)
    assert make_config(algo="dqn", n_step=None).resolved(PAIR).n_step == 5


def test_defaults_follow_the_keys_that_were_given():
    config = make_config(algo="qmix", optimizer={"name": "rmsprop"}, target={"every": 200})
    assert (config.optimizer.momentum, config.optimizer.decay, config.target.tau) == (0, 0.99, 1)


@pytest.mark.parametrize(
    ("limit", "given", "gamma"),
    [(25, {}, 0.9), (50, {}, 0.95), (500, {}, 0.99), (None, {}, 0.99), (25, {"gamma": 0.99}, 0.99)],
)
def test_the_default_discount_follows_a_short_time_limit(limit, given, gamma):
    config = make_config(algo="mappo", **given)
    config = config.resolved(replace(PAIR, max_episode_steps=limit))
    assert config.gamma == gamma


def test_lengths_scale_with_the_run():
    short, long = (make_config(algo="qmix", steps=steps).resolved(PAIR) for steps in (2000, 2_000_000))
    for config in (short, long):
        assert config.epsilon.steps == 0.15 * config.steps
        assert config.steps / config.log_every == 100
    assert short.num_envs < long.num_envs
    assert short.warmup_steps < long.warmup_steps


def slow_with_jax(name):
    return pytest.param(name, marks=[pytest.mark.slow] * ("jaxmarl:" in shipped_configs()[name].read_text()))


@pytest.mark.parametrize("name", [slow_with_jax(name) for name in shipped_configs()])
def test_each_shipped_config_fits_its_env(name, caplog):
    config, spec = planning.plan(parse_config(read_config(name)))
    refuse_ignored(read_config(name), config.model_dump(), spec)
    assert "no effect" not in caplog.text
    assert shipped_configs()[name].read_text(encoding="utf-8").startswith("# ")


@pytest.mark.parametrize(
    ("settings", "values"),
    [
        ({"shape": "constant"}, [8, 8, 8, 8]),
        ({"shape": "linear"}, [8, 5, 2, 2]),
        ({"shape": "exponential"}, [8, 4, 2, 2]),
        ({"shape": "linear_cosine"}, [8, 3.5, 2, 2]),
        ({"shape": "piecewise", "points": [[0, 0], [25, 1], [75, 3]]}, [0, 2, 3, 3]),
        ({"steps": None}, [8, 6.5, 5, 2]),
    ],
)
def test_schedules(settings, values):
    schedule = Schedule(**{"start": 8, "end": 2, "steps": 100, **settings})
    assert [schedule.at(step, 200) for step in (0, 50, 100, 200)] == pytest.approx(values)
    assert schedule.stretched(3).at(150, 600) == pytest.approx(values[1])


def test_a_constant_schedule_refuses_an_end_and_its_own_config_loads(from_file):
    with pytest.raises(InputError, match=r"`end` would be ignored.*`start`, 1\.0"):
        from_file("algo: qmix\nepsilon: {shape: constant, end: 0.05}")
    config = from_file("algo: qmix\nepsilon: {shape: constant, start: 0.2}")
    assert from_file(yaml_file.dump(config.model_dump(mode="json"))).epsilon.at(99, 100) == 0.2
    assert from_file("algo: qmix\nepsilon: 0.2").epsilon == config.epsilon
