"""Results from other toolkits: CSV files and Sacred's folders."""

import json

import pytest

import marl
from marl import InputError
from marl.reports import tables
from marl.reports.records import curves_text
from marl.reports.sources import read_sources
from tests.reports.support import labels_in, make_run, make_runs, tasks_in

HEADER = "method,task,seed,step,value\n"
ROWS = "Theirs,3m,7,0,0\nTheirs,3m,7,1000,0.5\nTheirs,3m,b,1000,0.75\nTheirs,3m,b,0,0\n"


def write(path, text, encoding="utf-8"):
    path.write_text(text, encoding=encoding)
    return path


def finals(tasks):
    return {(task.title, group.label): group.final.tolist() for task in tasks for group in task.groups}


@pytest.fixture
def ours(tmp_path):
    return make_runs(tmp_path / "ours", *({"env_args": {"map": m}, "wins": [0, 1]} for m in ("3m", "8m")))


def test_a_csv_baseline_joins_our_task_with_seeds_of_its_own(ours, tmp_path, caplog):
    report = marl.report([ours, write(tmp_path / "theirs.csv", HEADER + ROWS)])
    assert report.metric == "battle_won" and "taken for win rates" in caplog.text
    assert report.summary == "Tasks: 2. Methods: 2. Finished runs: 4. Missing or unfinished: 0."
    assert "| Theirs | 62.5 ± 12.5 | – | 2 |" in str(report.tables["results"])
    assert len(report.figures["a-map-3m-by-time"].axes[0].lines) == 1


def test_a_spreadsheets_form_gives_the_same_and_so_does_the_curves_file(tmp_path):
    text = "Results\r\n\r\n;Seed;Method;Task;Step;Value\r\n"
    text += "1;7,0;Theirs;3m;1e3;50%\r\n2;b;Theirs;3M;1000;0,75\r\n"
    saved = write(tmp_path / "saved.txt", text, "utf-16")
    stored = write(tmp_path / "stored.json", curves_text(read_sources([saved])))
    for source in (write(tmp_path / "plain.csv", HEADER + ROWS), saved, stored):
        assert finals(tasks_in(source)) == {("3m", "Theirs"): [0.5, 0.75]}


def test_a_metric_column_tells_metrics_apart(tmp_path):
    text = "method,task,seed,step,metric,value\nm,a,1,9,return,20\nm,a,1,9,battle_won,0.5\n"
    path = write(tmp_path / "long.csv", text)
    assert [finals(tasks_in(path, metric=m))["a", "m"] for m in (None, "battle_won")] == [[20], [0.5]]


def test_an_outside_method_is_never_taken_for_ours(ours, tmp_path):
    path = write(tmp_path / "theirs.csv", HEADER + ROWS.replace("Theirs", "QMIX"))
    assert labels_in(ours, path)["a (map=3m)"] == ["qmix", "QMIX (CSV)"]


def test_a_task_of_another_name_is_warned_of_and_a_style_joins_it(ours, tmp_path, caplog):
    path = write(tmp_path / "theirs.csv", HEADER + ROWS.replace("3m", "Marines"))
    assert labels_in(ours, path, labels={"Marines": "3m"})["a (map=3m)"] == ["qmix", "Theirs"]
    assert "Only outside" not in caplog.text
    assert (
        labels_in(ours, path)["Marines"] == ["Theirs"]
        and "Only outside results are on Marines" in caplog.text
    )


def test_a_task_that_fits_two_of_ours_is_refused(ours, tmp_path):
    make_run(ours / "real", env="b", env_args={"map": "3m"}, wins=[0, 1])
    with pytest.raises(InputError, match="'3m' fits more than one"):
        tasks_in(ours, write(tmp_path / "theirs.csv", HEADER + ROWS))


def test_a_seed_that_stops_early_does_not_count(tmp_path):
    path = write(tmp_path / "theirs.csv", HEADER + ROWS + "Theirs,3m,8,500,1\nTheirs,3m,9,1007,1\n")
    ((*_, seed, problem),) = tables.problems(tasks_in(path)).rows
    assert seed == "8" and "shorter than its other seeds" in problem


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("algo,step,score\nm,1,1\n", "method, task, seed, step, value"),
        (HEADER, "no rows below its header"),
        (HEADER + "m,3m,1,5,0\nm,3m,1,5,1\n", "row 3 gives m on 3m, seed 1, a second value"),
        (HEADER + "m,3m,1,-5,0\n", "Steps count from 0"),
        (HEADER + "m,3m,1,5,85\n", "a win rate of 85 at step 5. Write a win rate as 0.85 or 85%"),
    ],
)
def test_a_bad_csv_is_refused_with_its_cause(ours, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        marl.report([ours, write(tmp_path / "theirs.csv", text)])


def make_sacred(folder, seed, status="COMPLETED", steps=(25, 525, 1025), **config):
    config = {
        **{"name": "qmix", "label": "default_label", "env": "gymma", "seed": seed, "t_max": 1050},
        **{"env_args": {"key": "a", "time_limit": 25}, "test_interval": 500, "test_nepisode": 8},
    } | config
    times = [f"2026-01-01T00:00:0{i + 1}" for i in range(len(steps))]
    logged = {"test_return_mean": seed, "test_battle_won_mean": 0.5, "battle_won_mean": 0.25, "loss": 3}
    metrics = {
        k: {"steps": steps, "timestamps": times, "values": [v] * len(steps)} for k, v in logged.items()
    }
    run = {"status": status, "start_time": "2026-01-01T00:00:00"}
    folder.mkdir(parents=True)
    for name, data in {"run": run, "config": config, "metrics": metrics}.items():
        (folder / f"{name}.json").write_text(json.dumps(data))


def test_sacred_runs_join_the_env_of_the_same_id(tmp_path):
    make_run(tmp_path / "ours")
    make_sacred(tmp_path / "sacred/1", 11)
    make_sacred(tmp_path / "sacred/2", 12, "RUNNING", use_cuda=False)
    make_sacred(tmp_path / "sacred/3", 13, "FAILED", steps=[25])
    tasks = tasks_in(tmp_path)
    assert finals(tasks) == {("a", "qmix"): [1], ("a", "qmix (EPyMARL)"): [11, 12]}
    assert [row[2:] for row in tables.problems(tasks).rows] == [
        ["13", "unfinished (failed), last evaluated at step 25 of 1,050"]
    ]
    series = tasks[0].groups[1].runs[0].series
    assert sorted(series) == ["battle_won", "info_battle_won", "loss", "return"]
    assert series["battle_won"].tolist() == [[25, 1, 0.5], [525, 2, 0.5], [1025, 3, 0.5]]


def test_starcraft_is_not_taken_for_our_env_with_a_map_of_that_name(ours, tmp_path):
    make_sacred(tmp_path / "1", 1, env="sc2", env_args={"map_name": "3m"}, label="Theirs")
    assert labels_in(tmp_path)["sc2 (map_name=3m)"] == ["Theirs"]
