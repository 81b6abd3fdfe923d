"""The committed curves, the page that is made from them, and the check for regressions."""

import runpy
from dataclasses import replace
from pathlib import Path

import pytest

from marl.config.metric import Metric
from marl.reports import tables
from marl.reports.arrangement import arrange
from marl.reports.sources import read_sources

SUITE = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/suite.py"))
RECORDS = read_sources([SUITE["CURVES"]])


def test_the_curves_are_those_of_the_shipped_sweeps():
    planned = list(SUITE["planned_runs"](RECORDS))
    assert sorted(map(id, planned)) == sorted(map(id, RECORDS))
    assert {tuple(SUITE["Sweep"](name).seeds) for name in SUITE["sweeps"]()} == {(1, 2, 3), (1, 2, 3, 4, 5)}


def test_new_runs_replace_their_curves_and_a_missing_one_is_named():
    new = replace(RECORDS[0])
    planned = [id(record) for record in SUITE["planned_runs"]([new, *RECORDS])]
    assert id(new) in planned and id(RECORDS[0]) not in planned
    with pytest.raises(SystemExit, match=r"seed 1\. Train it: suite\.py benchmark_"):
        list(SUITE["planned_runs"]([replace(new, status="running"), *RECORDS[1:]]))


@pytest.mark.parametrize("part", SUITE["PARTS"])
def test_the_page_has_the_reports_tables(part):
    tasks = arrange(SUITE["runs_of"](part, RECORDS), Metric(SUITE["PARTS"][part][0])).tasks
    table = SUITE["beside_published"](tables.scores(tasks).to_markdown())
    assert table in SUITE["PAGE"].read_text(encoding="utf-8"), "run benchmarks/suite.py --publish"


def test_each_run_is_in_one_part_of_the_page():
    shown = [record for part in SUITE["PARTS"] for record in SUITE["runs_of"](part, RECORDS)]
    assert sorted(map(id, shown)) == sorted(map(id, RECORDS))


def test_the_check_compares_with_the_worst_seed_at_its_step():
    settings = SUITE["Sweep"]("benchmark_foraging_on_policy").points[1].settings(1)
    own = [r for r in RECORDS if r.settings["algo"] == "mappo" and "Foraging" in r.settings["eval_env"]]
    scores = [score for record in own for step, _, score in record.table if step == 800_000]
    assert len(scores) == 3 and SUITE["worst_seed"](settings, 800_000) == min(scores)


def test_the_check_fails_on_a_policy_that_has_not_learnt(monkeypatch, capsys):
    train = SUITE["marl"].train
    monkeypatch.setattr("marl.train", lambda **given: train(**given | {"steps": 20, "eval_episodes": 2}))
    assert SUITE["check"]([("benchmark_cartpole", "ppo", 200_000, 50)]) == 1
    assert capsys.readouterr().out.startswith("REGRESSION: ppo")
