"""Reports of other numbers than the return, and the bounds that scores are normalised by."""

from pathlib import Path

import numpy as np
import pytest

import marl
from marl import InputError
from marl.reports import tables
from marl.reports.comparisons import compare
from marl.reports.records import curves_text
from marl.reports.sources import read_sources
from tests.reports.support import make_run, make_runs, tasks_in

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    ("metric", "final", "best"),
    [
        (None, 1, 3),
        ("battle_won", 0.25, 0.5),
        ("eval_info_battle_won", 0.25, 0.5),
        ("loss", 0.5, 1),
        ("-loss", 0.5, 0.5),
    ],
)
def test_any_logged_number_is_reported_from_runs_and_from_their_curves(tmp_path, metric, final, best):
    run = make_run(tmp_path / "run", [3, 1], wins=[0.5, 0.25])
    (tmp_path / "stored.json").write_text(curves_text(read_sources([run])))
    for source in (run, tmp_path / "stored.json"):
        (group,) = tasks_in(source, metric=metric)[0].groups
        assert (*group.final, *group.best) == (final, best)


def test_the_runs_own_metric_is_the_default_if_they_agree(tmp_path, caplog):
    make_runs(tmp_path, {"metric": "battle_won", "wins": [0, 1]}, {"seed": 2, "wins": [0, 1]})
    assert [(task.metric.name, len(task.groups)) for task in tasks_in(tmp_path)] == [("battle_won", 1)]
    make_run(tmp_path / "other", env="b")
    assert tasks_in(tmp_path)[0].metric.name == "return" and "Choose with --metric" in caplog.text
    assert ["b", "qmix", "1", "has no win rate"] in tables.problems(
        tasks_in(tmp_path, metric="battle_won")
    ).rows


def test_an_unknown_metric_is_refused_with_those_that_there_are(tmp_path):
    make_run(tmp_path / "run", wins=[0, 1])
    with pytest.raises(InputError, match=r"Did you mean 'battle_won'\? .*: battle_won, loss, return,"):
        marl.report(tmp_path, metric="win_rate")


def test_a_win_rate_is_shown_without_being_asked(tmp_path):
    report = marl.report(make_runs(tmp_path, {"wins": [0, 0.75]}, {"env": "b"}))
    assert report.tables["results"].columns == ["Method", "a", "b"]
    assert "| qmix | 75.0 |" in str(report.tables["win-rate"])
    assert [axes.get_ylabel() for axes in report.figures["win-rate"].axes] == ["win rate (%)"]


def test_where_less_is_better_the_lowest_wins(tmp_path):
    make_runs(tmp_path, {"returns": [4, 1]}, {"algo": "vdn", "returns": [5, 2]})
    tasks = tasks_in(tmp_path, metric="-return")
    assert {method: iqm.value for method, iqm in compare(tasks)[0].iqm.items()} == {"qmix": 1, "vdn": 0.75}
    assert "| qmix | **1.00** |" in str(tables.results("t", tasks, ["qmix", "vdn"], "interval"))


def test_with_fixed_bounds_a_third_method_cannot_flip_two_others(tmp_path):
    finals = {"qmix": {"a": 10, "b": 4}, "vdn": {"a": 2, "b": 8}, "iql": {"a": 100, "b": 0}}
    for algo, own in finals.items():
        for env, final in own.items():
            make_run(tmp_path / algo / env, [0, final], algo=algo, env=env)

    def ranking(*algos, **style):
        (comparison,) = compare(tasks_in(*(tmp_path / algo for algo in algos), **style))
        return [m for m in comparison.methods if m != "iql"], "data's own bounds" in tables.iqm(
            comparison
        ).caption

    assert ranking("qmix", "vdn") == (["qmix", "vdn"], True)
    assert ranking(*finals) == (["vdn", "qmix"], True)
    bounds = {"a": [0, 10], "b": [0, 10]}
    assert (
        ranking("qmix", "vdn", bounds=bounds) == ranking(*finals, bounds=bounds) == (["qmix", "vdn"], False)
    )


def test_win_rates_lie_between_0_and_1_even_where_nobody_wins(tmp_path):
    make_runs(tmp_path, {"wins": [0.2, 0.4]}, {"env": "b", "wins": [0, 0]})
    (comparison,) = compare(tasks_in(tmp_path, metric="battle_won"))
    assert np.concatenate(comparison.scores["qmix"]).tolist() == [0.4, 0] and not comparison.unbounded
    with pytest.raises(InputError, match="a win rate lies from 0 to 1"):
        tasks_in(tmp_path, metric="battle_won", bounds={"a": [0, 100]})


@pytest.mark.parametrize(("version", "metric"), [("v1", "return"), ("v2", "length"), ("v3", "-cost")])
def test_the_curves_of_each_format_give_the_scores_that_their_release_did(version, metric):
    folder = FIXTURES / "curves" / version
    scores = tables.scores(tasks_in(folder / "curves.json", metric=metric))
    stored = (folder / "scores.csv").read_text(encoding="utf-8")
    numbers = [[line.split(",")[-9:] for line in text.splitlines()] for text in (scores.to_csv(), stored)]
    assert sorted(numbers[0]) == sorted(numbers[1])


def test_the_curves_of_format_3_keep_code_warnings_and_reductions():
    (task,) = tasks = tasks_in(FIXTURES / "curves/v3/curves.json", metric="cost")
    assert task.metric.title == "cost (episode sum)"
    assert [group.label for group in task.groups] == [
        f"Mine code.learner={h}" for h in ("3fe7e74", "5498f54")
    ]
    assert "no better than random" in tables.warnings(tasks).rows[0][3]


def test_a_seed_that_never_reported_a_flag_counts_as_zero(tmp_path):
    make_run(tmp_path / "winner", wins=[0, 1], seed=1)
    make_run(tmp_path / "loser", seed=2)
    (task,) = tasks_in(tmp_path, metric="battle_won")
    assert task.groups[0].final.tolist() == [1, 0]
