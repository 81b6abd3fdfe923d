import re

import pytest

from marl import InputError
from marl.config.sources import shipped_configs
from marl.sweeps.api import run_sweep
from marl.sweeps.folder import SweepFolder
from marl.sweeps.search import Searcher
from marl.sweeps.spec import Sweep
from tests.sweeps.support import write
from tests.test_docs import blocks

BASE = "base: {algo: vdn, env: games/two_step}\n"


def test_the_grid_wins_over_base_and_base_over_a_config(tmp_path):
    (tmp_path / "mine.yaml").write_text("algo: vdn\nlr: 0.1\nsteps: 7\ngamma: 0.5\nepsilon.end: 0.2\nseed: 9")
    base = {"steps": 8, "lr": 0.2, "epsilon.start": 0.9}
    grid = {"config": ["mine.yaml", "qmix_spread"], "lr": [0.3], "target": {"every": [1, 2]}}
    points = Sweep(write(tmp_path, base=base, grid=grid)).points
    assert [point.document.values["algo"] for point in points] == ["vdn", "vdn", "qmix", "qmix"]
    assert points[1].settings(4) == {
        **{"algo": "vdn", "lr": 0.3, "steps": 8, "gamma": 0.5, "seed": 4},
        **{"epsilon": {"start": 0.9, "end": 0.2}, "target": {"every": 2}},
    }


@pytest.mark.parametrize("name", shipped_configs("sweeps"))
def test_a_shipped_sweep_is_found_by_name(name):
    assert Sweep(name).points
    assert shipped_configs("sweeps")[name].read_text(encoding="utf-8").startswith("# ")


def test_the_manual_has_a_valid_grid_and_a_valid_search(tmp_path):
    for name, block in zip(("grid", "search"), blocks("sweeps.md", "yaml"), strict=True):
        (tmp_path / name).write_text(block, encoding="utf-8")
    assert len(Sweep(tmp_path / "grid").points) == 8
    assert len(Searcher(Sweep(tmp_path / "search")).samples) == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("algo: vdn", "line 1: algo is unknown. Settings go under `base`."),
        (BASE + "seed: [1]", "Did you mean 'seeds'?"),
        (BASE + "seeds: 3", "line 2: seeds must be a list"),
        (BASE + "seeds: [1, 1]", "has a value twice"),
        (BASE + "seeds: [1, true]", "whole numbers"),
        ("base: {algo: vdn, seed: 1}\nseeds: [2]", "base.seed would be ignored"),
        (BASE + "grid: [lr]", "grid must hold"),
        (BASE + "grid: {lr: []}", "grid.lr must be a list"),
        (BASE + "grid: {seed: [1]}", "under `seeds`"),
        (BASE + "grid:\n  lr: [0.1, -1]", "line 3: lr: must be greater"),
        (BASE + "grid: {algo: [vdn, ppo], batch_size: [4]}", "'batch_size' would be ignored by ppo"),
        (BASE + "grid: {config: [qmix_sprad]}", "Did you mean 'qmix_spread'?"),
        (BASE + "grid: {config: [{lr: 1}]}", "where a config file"),
        (BASE + "grid: {env: [games/two_step, games/two_stp]}", "With env=games/two_stp: "),
        (BASE + f"grid: {{steps: {list(range(101))}, lr: {list(range(100))}}}", "10,100 runs"),
        (BASE + "search: {space: {lr: [1]}}", "'trials' is missing"),
        (BASE + "search: {trials: 2, space: {lr: {low: 1}}}", "needs two numbers"),
        (BASE + "search: {trials: 2, space: {lr: {low: 0, high: 1, log: true}}}", "above 0"),
        (BASE + "search: {trials: 2, space: {gamma: {low: 0, high: 2}}}", "gamma: must be less"),
        (BASE + "grid: {lr: [1, 2]}\nsearch: {trials: 2, space: {gamma: [1]}}", "only one value"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_bad_sweep_is_refused_and_leaves_nothing(tmp_path, inline, text, message):
    (tmp_path / "sweep.yaml").write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        run_sweep(tmp_path / "sweep.yaml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_any_values_get_safe_folders_of_their_own(tmp_path):
    values = ["../..", "a/b", "a b", "A_B", "", "é", "x" * 999, "x" * 998, 1, "1", None, [1, 2], {"<": "&"}]
    cells = SweepFolder(tmp_path).place([({"tag": value}, {"tag": value, "seed": 1}) for value in values])
    assert len({cell.path.lower() for cell in cells}) == len(values)
    assert all(re.fullmatch(r"tag=[\w+-]{0,70}/seed=1", cell.path, re.ASCII) for cell in cells)
