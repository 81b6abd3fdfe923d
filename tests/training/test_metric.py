"""The score of a run, its evaluation at step 0, and going on after a requeue."""

from itertools import chain, repeat

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from marl import Evaluation, InputError
from marl.config.metric import Metric, evaluation_text
from marl.config.yaml_file import Document
from marl.store.checkpoints import Checkpoints
from marl.store.folder import RunFolder
from marl.store.metrics import MetricsWriter
from marl.training.continuation import check_same_settings
from tests.runs import train
from tests.sweeps.support import IDLE

SCORED = IDLE | {"env": "tests.sweeps.parts:Winning", "eval_episodes": 1, "num_envs": 1}


@pytest.mark.parametrize(("metric", "bests"), [(None, 5), ("battle_won", 2), ("-eval_info_battle_won", 1)])
def test_the_metric_picks_the_best_checkpoint(tmp_path, monkeypatch, metric, bests):
    """The five evaluations' win rates are 0.1, 0.9, 0.5, 0.4 and 0.3, and their returns are equal."""
    written, wins = [], chain([0.1, 0.9, 0.5, 0.4], repeat(0.3))
    monkeypatch.setattr(Checkpoints, "write_best", lambda *_: written.append(1))
    monkeypatch.setattr(
        "marl.training.scorer.play", lambda *_: Evaluation(1, 0, 1, 1, (1,), {"battle_won": next(wins)})
    )
    run = train(tmp_path, SCORED, metric=metric)
    assert [row["step"] for row in run.metrics() if "eval_return_mean" in row] == [0, 10, 20, 30, 40]
    assert len(written) == bests


def test_a_flag_that_no_episode_of_an_evaluation_reports_is_0(tmp_path, monkeypatch):
    infos = chain([{"crashed": 1.0, "fuel": 3.5}], repeat({}))
    monkeypatch.setattr("marl.training.scorer.play", lambda *_: Evaluation(1, 0, 1, 1, (1,), next(infos)))
    last = train(tmp_path, SCORED).metrics()[-1]
    assert last["eval_info_crashed"] == 0 and "eval_info_fuel" not in last


def test_a_metric_that_the_env_never_reports_is_refused_before_training(tmp_path):
    with pytest.raises(InputError, match=r"reported no 'win_rate'.* Did you mean 'battle_won'"):
        train(tmp_path / "run", SCORED, metric="win_rate")
    assert not (tmp_path / "run").exists()


def test_the_score_comes_first_and_a_win_rate_is_always_shown():
    row = {"eval_return_mean": 1.5, "eval_info_battle_won": 0.85, "eval_info_crashes": 2}
    assert evaluation_text(Metric(), row) == "return 1.5, win rate 85%"
    assert evaluation_text(Metric.parse("-crashes"), row) == "crashes 2 (last step), return 1.5, win rate 85%"


def test_tags_have_groups(tmp_path):
    writer = MetricsWriter(tmp_path / "metrics.jsonl", tmp_path / "tensorboard")
    with writer.recording():
        writer.write({"eval_return_mean": 1, "seconds": 1, "return_mean": 1, "loss": 1, "step": 1})
    tags = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tags()["scalars"]
    assert tags == ["eval/return_mean", "time/seconds", "rollout/return_mean", "train/loss"]


def test_a_requeued_job_must_have_its_runs_settings(tmp_path):
    settings = SCORED | {"epsilon": {"end": 0.1}, "env_args": {"wage": 2}, "kernels": "auto"}
    settings |= {"label": "mine", "seed": 0}
    folder = RunFolder(train(tmp_path, settings).path)
    check_same_settings(Document(settings), folder)
    for change, message in [
        ({"epsilon": {"end": 0.2}}, "has epsilon.end 0.1, and this command has 0.2"),
        ({"env_args": {}}, "has env_args"),
        ({"steps": 80}, "--steps 80"),
        ({"epsilon": {}}, "has epsilon.end 0.1"),
        ({"env_args": {"wage": 2, "map": None}}, "has env_args.map 'nothing'"),
        ({"label": None}, "has label 'mine', and this command has None"),
    ]:
        with pytest.raises(InputError, match=message):
            check_same_settings(Document(settings | change), folder)
    for removed in ("label", "env_args", "hidden_size", "checkpoint_every"):
        with pytest.raises(InputError, match=f"has {removed}"):
            check_same_settings(Document({key: x for key, x in settings.items() if key != removed}), folder)
    check_same_settings(Document({key: x for key, x in settings.items() if key != "seed"}), folder)
