"""`minutes`, on a clock that each round moves on, so that no test depends on the machine's speed."""

from types import SimpleNamespace

import numpy as np
import pytest

import marl
from marl.agents import Actor
from marl.api.names import named
from marl.config.sources import override, read_config
from marl.config.yaml_file import Document
from marl.runners.local import LocalRunner
from marl.store.folder import RunFolder
from marl.sweeps import timed
from marl.sweeps.folder import SweepFolder
from marl.training import auto, callbacks
from marl.training.recipes import Recipe
from tests.support import make_config
from tests.tasks import Copy

ENV = {"env": "games/two_step", "num_envs": 2, "rollout_steps": 10, "progress": False}
GREEDY = "eval_return_mean"


@pytest.fixture
def clock(monkeypatch):
    """A round takes 2 s, and after the first minute 3 s."""
    clock = SimpleNamespace(now=0.0)
    advance = LocalRunner.advance

    def slowly(runner):
        clock.now += 2 if clock.now < 60 else 3
        advance(runner)

    monkeypatch.setattr(LocalRunner, "advance", slowly)
    for module in (timed, callbacks):
        monkeypatch.setattr(
            module, "time", SimpleNamespace(time=lambda: clock.now, monotonic=lambda: clock.now)
        )
    monkeypatch.setattr(Recipe, "seconds_a_step", lambda *_: 0.1)
    return clock


class Fading(Actor):
    def explore(self, scores, legal, rng):
        first = legal.argmax(-1)
        last = legal.cumsum(-1).argmax(-1)
        return np.where(rng.random(first.shape) < self.progress, first, last)


def assert_repeats(run, out):
    again = marl.train(run.path / "config.yaml", out=out, progress=False)
    folder = RunFolder(run.path)
    assert folder.status == "finished" and run.metrics()[-1]["step"] == folder.config().steps
    ours, theirs = (RunFolder(each.path).weights("last")[0] for each in (run, again))
    for name, array in ours.items():
        np.testing.assert_array_equal(array, theirs[name])


def test_a_timed_run_keeps_its_time_as_the_speed_changes_and_its_config_repeats_it(clock, tmp_path):
    follow_progress = {"priorities": {"alpha": 0.5}, "actor": Fading}
    run = marl.train(algo="linear", minutes=3, out=tmp_path / "run", **follow_progress | ENV)
    assert clock.now == pytest.approx(180, rel=0.05)
    assert [row["lr"] for row in run.metrics() if "lr" in row][-1] == 0
    assert_repeats(run, tmp_path / "again")


def test_a_warm_start_keeps_its_rate_where_the_guess_of_its_steps_was_low(clock, tmp_path, monkeypatch):
    source = marl.train(algo="linear", steps=20, out=tmp_path / "source", **ENV)
    monkeypatch.setattr(Recipe, "seconds_a_step", lambda *_: 0.9)
    run = marl.train(algo="linear", minutes=3, init_from=source.path, out=tmp_path / "run", **ENV)
    config = RunFolder(run.path).config()
    assert config.steps > 5 * config.planned_steps
    halfway = config.lr_schedule.at(config.steps / 2, config.steps)
    assert halfway > 0.4 * config.lr_schedule.at(config.planned_steps / 5, config.steps) > 0


def test_a_callback_stops_a_timed_run_at_the_evaluation_of_a_pause(clock, tmp_path):
    run = marl.train(algo="linear", minutes=3, out=tmp_path, callbacks=[lambda row: GREEDY in row], **ENV)
    assert sum(GREEDY in row for row in run.metrics()) == 2


@pytest.mark.parametrize(("steps", "episodes"), [(100, 4), (1000, 4), (5760, 10), (1e6, 100)])
def test_evaluations_fit_their_time_where_long_episodes_have_no_declared_limit(steps, episodes):
    config = make_config(algo="ippo", env="examples.plants.hvac:Building")  # 576 steps
    assert timed._eval_episodes(config, None, steps) == episodes


def test_a_long_warm_up_does_not_overrun_the_time(clock, tmp_path, monkeypatch):
    monkeypatch.setattr(Recipe, "seconds_a_step", lambda *_: 0.01)
    marl.train(algo="linear", minutes=1, warmup_steps=2000, out=tmp_path, **ENV)
    assert clock.now == pytest.approx(60, rel=0.1)


def test_progress_shows_no_guess_and_the_env_is_named_once(clock, tmp_path, monkeypatch, capsys, caplog):
    caplog.set_level("INFO", "marl")
    monkeypatch.setattr(Recipe, "seconds_a_step", lambda *_: 0.001)
    marl.train(algo="linear", minutes=3, out=tmp_path, **ENV | {"env": "tests.tasks:Copy", "progress": True})
    shown = capsys.readouterr().err
    assert "0:02:58 left" in shown and f"/{RunFolder(tmp_path).config().planned_steps:,}" not in shown
    assert shown.count("Resuming") > 1 and caplog.text.count("Importing env") == 1


@pytest.mark.usefixtures("inline")
def test_the_winner_of_a_race_goes_on_as_an_ordinary_run(clock, tmp_path, monkeypatch):
    entrants = [Recipe("linear", {"lr": lr}, "") for lr in (0.0, 1e-3)]
    monkeypatch.setattr(auto, "recipes", lambda facts: entrants)
    monkeypatch.setattr(timed, "plan_heats", lambda count, seconds: (2, 1, seconds / 2))
    run = marl.train(minutes=3, out=tmp_path / "run", **ENV | {"env": Copy})
    assert clock.now == pytest.approx(180, rel=0.05)
    folder = RunFolder(run.path)
    assert [line[:4] for line in folder.record()["race"]] == ["lost", "won:"] and folder.config().lr == 1e-3
    assert not (run.path / "race").exists()
    requeued = {"minutes": 3, "env": Copy, "num_envs": 2, "rollout_steps": 10}
    assert timed.resume_or_start(override(Document({}), named(requeued)), run.path).metrics() == run.metrics()
    assert_repeats(run, tmp_path / "again")


def test_a_requeued_run_that_has_no_plan_yet_spends_the_rest_of_its_time(clock, tmp_path):
    settings = {"algo": "linear", "minutes": 3} | {key: ENV[key] for key in ENV.keys() - {"progress"}}

    def interrupt(row):
        if clock.now > 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        marl.train(out=tmp_path, progress=False, callbacks=[interrupt], log_every=20, **settings)
    clock.now = 1000  # on a slower machine, so the steps that it guessed would take 270 s
    run = timed.resume_or_start(override(Document({}), settings | {"log_every": 20}), tmp_path)
    assert clock.now - 1000 == pytest.approx(180, rel=0.1)
    assert [row["lr"] for row in run.metrics() if "lr" in row][-1] == 0


def test_a_requeued_run_clears_away_a_race_that_a_kill_left(tmp_path, monkeypatch):
    with RunFolder(tmp_path).locked():
        (tmp_path / "race").mkdir()
        SweepFolder(tmp_path / "race").save()
    monkeypatch.setattr(timed, "start", lambda document, out, progress: RunFolder(out)._check_vacant())
    timed.resume_or_start(Document({"minutes": 5}), tmp_path)
    assert not (tmp_path / "race").exists()


def test_minutes_as_a_flag_replaces_a_configs_length_and_rates():
    settings = timed.untimed(override(read_config("dqn_atari"), {"minutes": 5})).values
    assert settings["algo"] == "dqn" and not settings.keys() & {"minutes", "steps", "lr_schedule"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"minutes": 0}, "above 0"),
        ({"minutes": "five"}, "above 0"),
        ({"minutes": 1, "steps": 100}, "Remove steps"),
        ({"minutes": 1, "lr_schedule": {"end": 1}}, "Remove lr_schedule"),
        ({"minutes": 1, "dataset": "logs.h5"}, "overfit"),
        ({"minutes": 1, "initial_std": 1}, "would be ignored"),
    ],
)
def test_a_budget_that_cannot_be_kept_is_refused_at_once(tmp_path, settings, message):
    with pytest.raises(marl.InputError, match=message):
        marl.train(env="games/two_step", out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()
