"""The committed curves, the page that is made from them, and the check for regressions."""

import runpy
from pathlib import Path

from marl.reports import tables
from marl.reports.formats import as_markdown
from marl.reports.groups import arrange
from marl.reports.settings import from_config
from marl.reports.sources import read_sources
from marl.sweeps.spec import Sweep

SUITE = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/suite.py"))
RECORDS = read_sources([SUITE["CURVES"]])


def test_the_curves_are_those_of_the_shipped_sweeps():
    planned = 0
    for sweep in map(Sweep, SUITE["sweeps"]()):
        for point in sweep.points:
            given = from_config(point.settings(1))
            seeds = [r.seed for r in RECORDS if given.items() <= r.settings.items() and not r.problem]
            assert seeds == sweep.seeds == [1, 2, 3], point.label
            planned += len(seeds)
    assert planned == len(RECORDS)


def test_the_page_has_the_reports_table():
    table = SUITE["beside_published"](as_markdown(tables.scores(arrange(RECORDS))))
    assert table in SUITE["PAGE"].read_text(encoding="utf-8"), "run benchmarks/suite.py --publish"
    assert all(figure in table for figure in SUITE["PUBLISHED"].values())


def test_the_check_fails_on_a_policy_that_has_not_learnt(monkeypatch, capsys):
    train = SUITE["marl"].train
    monkeypatch.setattr("marl.train", lambda **given: train(**given | {"steps": 20, "eval_episodes": 2}))
    assert SUITE["check"]([("benchmark_cartpole", "ppo", 50)]) == 1
    assert capsys.readouterr().out.startswith("REGRESSION: ppo")
