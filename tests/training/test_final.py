"""The policy that a run delivers, and the checkpoints that it keeps."""

import shlex
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import marl
from marl.cli.outcome import print_outcome
from marl.config.metric import Metric
from marl.evaluation.summary import summarised
from marl.store.folder import RunFolder
from marl.sweeps.status import status
from marl.training import final, loop
from marl.training.scorer import Scorer
from tests.runs import LINEAR, at_steps, resume, train

pytestmark = pytest.mark.usefixtures("linear")


def curve(means, std=0.0, **info):
    return [
        {"step": i, "eval_return_mean": mean, "eval_return_std": std, "eval_episodes": 25}
        | {f"eval_info_{name}": values[i] for name, values in info.items()}
        for i, mean in enumerate(means)
    ]


@pytest.mark.parametrize(
    ("means", "std", "fell"),
    [
        ([20, 500, 500], 0, False),
        ([20, 500, 480], 0, False),  # a 24th of what was learnt
        ([20, 500, 440], 0, True),
        ([60, 90, 62], 50, False),  # twice the standard error of the difference is 28.3
        ([60, 90, 61], 50, True),
        ([22, 21, -60], 1, True),
    ],
)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-7, 0), (1, -1e4)])
def test_a_fall_must_exceed_the_noise_and_a_tenth_of_the_curves_range(means, std, fell, scale, offset):
    assert final.has_fallen(curve([scale * x + offset for x in means], scale * std), Metric()) == fell


def test_a_fall_and_the_candidates_follow_the_metric():
    evaluations = curve([1, 2, 3, 4, 5], crashes=[9, 1, 2, 1, 6])
    metric = Metric.parse("-crashes")
    assert final.has_fallen(evaluations, metric) and not final.has_fallen(evaluations, Metric())
    assert final.candidates(evaluations, metric, kept=[0, 2, 3, 4]) == [4, 3, 2]


@pytest.mark.parametrize(("earlier", "step"), [(12.8, 1), (12.9, 0)])
def test_the_last_checkpoint_stays_unless_another_beats_it_by_the_standard_error(earlier, step):
    assert final.chosen(dict(enumerate(curve([earlier, 10], std=10))), Metric(), last=1) == step


@pytest.fixture
def collapse(monkeypatch):
    """Scores a policy by the step that its weights are from: as `usual` says, or `fresh` on new episodes."""
    scores = SimpleNamespace(usual={0: 0, 100: 22, 200: 21, 300: 20, 400: -60}, fresh={}, seeds={}, steps={})

    def play(scorer, env, seeds):
        learning = scorer._learning
        step = scores.steps.setdefault(learning.weights["agent/table"].numpy().tobytes(), scores.step)
        scores.seeds[len(seeds)] = set(seeds.tolist())
        table = scores.usual | (scores.fresh if len(seeds) == 10 else {})
        return summarised(np.full(len(seeds), table.get(step, 30)), np.ones(1), [])

    def evaluate(training, env, real=loop.Training._evaluate):
        scores.step = training.step
        return real(training, env)

    monkeypatch.setattr(Scorer, "greedy", play)
    monkeypatch.setattr(loop.Training, "_evaluate", evaluate)
    return scores


FALLING = LINEAR | {"eval_every": 100, "eval_episodes": 2}


def table(run, checkpoint):
    return RunFolder(run).weights(checkpoint)[0]["agent/table"].tobytes()


@pytest.mark.parametrize(("fresh", "delivered"), [({}, 100), ({100: 15}, 200), ({400: 25}, 400)])
def test_after_a_fall_fresh_episodes_choose(collapse, fresh, delivered, tmp_path, capsys, caplog):
    collapse.fresh = fresh
    run = train(tmp_path / "run", FALLING)
    assert not collapse.seeds[2] & collapse.seeds[10]
    assert collapse.steps[table(run, "final")] == delivered and collapse.steps[table(run, "last")] == 400
    assert run.metrics()[-1]["eval_return_mean"] == -60
    print_outcome(run)
    closing = capsys.readouterr().out
    assert f"of step {delivered}" in closing and "step 300: return 20 over 10 fresh episodes" in closing

    caplog.clear()
    exported = np.load(run.export(tmp_path / "weights.npz"))
    assert exported["agent/table"].tobytes() == table(run, delivered)
    assert (final.FELL in caplog.text) == (delivered != 400)


def test_a_fall_in_the_score_with_oneself_does_not_undo_training_with_a_noisy_partner(collapse, tmp_path):
    run = train(tmp_path / "run", FALLING, partners="noisy")
    assert table(run, "final") == table(run, "last") != table(run, "best")


def test_a_run_that_is_killed_after_a_fall_delivers_its_best(collapse, tmp_path):
    collapse.usual[300] = -60
    with at_steps({350: lambda _: shutil.copytree(tmp_path / "run", tmp_path / "a b")}):
        train(tmp_path / "run", FALLING)
    assert collapse.steps[table(tmp_path / "a b", "final")] == 100
    *_, command = status(tmp_path / "a b")[1].partition("Go on with: ")
    assert shlex.split(command) == ["marl-run", "resume", str(tmp_path / "a b")]


def test_an_extended_run_keeps_what_it_delivered_and_where_it_ended(collapse, tmp_path):
    run = train(tmp_path, FALLING)
    before = {step: table(run, step) for step in (100, 400)}
    assert resume(run, steps=800).checkpoints == [100, 400, 600, 700, 800]
    assert {step: table(run, step) for step in (100, 400)} == before
    assert table(run, "final") == table(run, "800") == table(run, "best")
    assert not any(final.FELL in text for text in RunFolder(run).warnings)


def test_all_checkpoints_can_be_kept_and_a_missing_step_is_named(tmp_path):
    run = train(tmp_path, LINEAR, keep_checkpoints="all", steps=500, eval_every=100)
    assert [step for step in run.checkpoints if step] == [100, 200, 300, 400, 500]
    assert run.evaluate(2, checkpoint=100).returns == run.evaluate(2, checkpoint="100").returns
    with pytest.raises(marl.InputError, match=r"no checkpoint '150'.* 100, 200, 300, 400, 500"):
        run.evaluate(2, checkpoint=150)
