"""Results from other toolkits: CSV files, marl-eval's JSON and Sacred's folders."""

import json

import pytest

import marl
from marl import InputError
from marl.reports import tables
from marl.reports.comparisons import compare
from marl.reports.marl_eval import marl_eval
from tests.reports.support import finals, labels_in, make_run, make_runs, note, stored, tasks_in

HEADER = "method,task,seed,step,value\n"
ROWS = "Theirs,3m,7,0,0\nTheirs,3m,7,1000,0.5\nTheirs,3m,b,1000,0.75\nTheirs,3m,b,0,0\n"


def write(path, text, encoding="utf-8"):
    path.write_text(text, encoding=encoding)
    return path


@pytest.fixture
def ours(tmp_path):
    return make_runs(tmp_path / "ours", *({"env_args": {"map": m}, "wins": [0, 1]} for m in ("3m", "8m")))


def test_a_csv_baseline_joins_our_task_with_seeds_of_its_own(ours, tmp_path):
    report = marl.report([ours, write(tmp_path / "theirs.csv", HEADER + ROWS)], metric="battle_won")
    assert report.summary == "Tasks: 2. Methods: 2. Finished runs: 4. Missing or unfinished: 0."
    assert "| Theirs | 62.5 ± 12.5 | – | 2 |" in str(report.tables["results"])
    assert len(report.figures["a-map-3m-by-time"].axes[0].lines) == 1


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ({"wins": [0, 1]}, "--metric battle_won or --metric return"),
        ({"metric": "-loss"}, "--metric -loss or --metric return"),
    ],
)
def test_a_csvs_values_are_not_guessed(tmp_path, settings, flags):
    with pytest.raises(InputError, match=f"does not say what its values are. Give {flags}"):
        tasks_in(make_run(tmp_path / "ours", **settings), write(tmp_path / "theirs.csv", HEADER + ROWS))


def test_a_spreadsheets_form_gives_the_same_and_so_does_the_curves_file(tmp_path):
    text = "Results\r\n\r\n;Seed;Method;Task;Step;Value\r\n"
    text += "1;7,0;Theirs;3m;1e3;50%\r\n2;b;Theirs;3M;1000;0,75\r\n"
    saved = write(tmp_path / "saved.txt", text, "utf-16")
    for source in (write(tmp_path / "plain.csv", HEADER + ROWS), saved, stored(saved)):
        assert finals(tasks_in(source)) == {("3m", "Theirs"): [0.5, 0.75]}


def test_a_metric_column_tells_metrics_apart(tmp_path):
    text = "method,task,seed,step,metric,value\nm,a,1,9,return,20\nm,a,1,9,battle_won,0.5\n"
    path = write(tmp_path / "long.csv", text)
    assert [finals(tasks_in(path, metric=m))["a", "m"] for m in (None, "battle_won")] == [[20], [0.5]]


def test_an_outside_method_is_never_taken_for_ours(ours, tmp_path):
    path = write(tmp_path / "theirs.csv", HEADER + ROWS.replace("Theirs", "QMIX"))
    assert labels_in(ours, path, metric="battle_won")["a (map=3m)"] == ["qmix", "QMIX (CSV)"]


def test_a_task_of_another_name_is_warned_of_and_a_style_joins_it(ours, tmp_path, caplog):
    path = write(tmp_path / "theirs.csv", HEADER + ROWS.replace("3m", "Marines"))
    assert labels_in(ours, path, metric="battle_won", labels={"Marines": "3m"})["a (map=3m)"] == [
        "qmix",
        "Theirs",
    ]
    assert "Only outside" not in caplog.text
    assert (
        labels_in(ours, path, metric="battle_won")["Marines"] == ["Theirs"]
        and "Only outside results are on Marines" in caplog.text
    )


def test_a_task_that_fits_two_of_ours_is_refused(ours, tmp_path):
    make_run(ours / "real", env="b", env_args={"map": "3m"}, wins=[0, 1])
    with pytest.raises(InputError, match="'3m' fits more than one"):
        tasks_in(ours, write(tmp_path / "theirs.csv", HEADER + ROWS), metric="battle_won")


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
        marl.report([ours, write(tmp_path / "theirs.csv", text)], metric="battle_won")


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
    note(make_run(tmp_path / "ours"), env_spec={"max_episode_steps": 25})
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


def test_another_time_limit_is_another_task(tmp_path):
    note(make_run(tmp_path / "runs/ours"), env_spec={"max_episode_steps": 25})
    make_sacred(tmp_path / "runs/same", 1)
    make_sacred(tmp_path / "runs/longer", 1, env_args={"key": "a", "time_limit": 50})
    expected = {"a": ["qmix", "qmix (EPyMARL)"], "a (max_episode_steps=50)": ["qmix (EPyMARL)"]}
    assert labels_in(tmp_path / "runs") == labels_in(stored(tmp_path / "runs")) == expected


def test_every_argument_belongs_to_the_task_and_those_that_differ_name_it(tmp_path):
    for seed, (name, units) in enumerate([("zerg", 5), ("zerg", 5), ("zerg", 20), ("terran", 5)]):
        arguments = {"map_name": name, "team": {"n_units": units}, "step_mul": 8, "seed": seed}
        make_sacred(tmp_path / "runs" / str(seed), seed, env="sc2v2", env_args=arguments)
    expected = {
        "sc2v2 (map_name=terran)": [3],
        "sc2v2 (map_name=zerg, team.n_units=20)": [2],
        "sc2v2 (map_name=zerg, team.n_units=5)": [0, 1],
    }
    path = stored(tmp_path / "runs")
    data = json.loads(path.read_text()) | {"format_version": 2}  # in which the task was the map alone
    for group in data["groups"]:
        del group["settings"]["eval_env_args.team.n_units"]
    for source in (tmp_path / "runs", write(path, json.dumps(data))):
        assert {task.label: task.groups[0].final.tolist() for task in tasks_in(source)} == expected


def test_an_outside_run_that_ended_early_has_its_real_steps(tmp_path):
    make_sacred(tmp_path / "1", 1, steps=(25, 525), t_max=9000)
    assert tables.scores(tasks_in(tmp_path)).rows[0][2:4] == [525, 1]
    make_sacred(tmp_path / "2", 2, steps=(25, 8800), t_max=9000)
    assert tables.scores(tasks_in(tmp_path)).rows[0][2:5] == [8800, 1, 1]


@pytest.mark.parametrize("metrics", ["{}", "", None])
def test_pymarls_curves_are_read_from_its_info_file(tmp_path, metrics):
    make_sacred(tmp_path / "1", 1, "RUNNING")
    (tmp_path / "1/metrics.json").unlink()
    if metrics is not None:
        write(tmp_path / "1/metrics.json", metrics)
    info = {
        "test_return_mean": [{"py/object": "numpy.float64", "value": value} for value in (1.0, 7.5)],
        "test_battle_won_mean": [0, 0.25, 0.5],
        "grad_norm": [{"py/reduce": []}] * 2,
    }
    write(tmp_path / "1/info.json", json.dumps(info | {f"{key}_T": [30, 1010] for key in info}))
    for metric, final in ((None, 7.5), ("battle_won", 0.25)):
        assert finals(tasks_in(tmp_path, metric=metric)) == {("a", "qmix (PyMARL)"): [final]}


def test_marl_evals_file_gives_the_mean_of_each_evaluations_episodes(tmp_path):
    run = {
        "step_10": {"step_count": 900, "elapsed_time": 9, "mean_episode_return": [4, 8], "win_rate": [80]},
        "step_2": {"step_count": 100, "elapsed_time": 1, "mean_episode_return": [1, 2], "win_rate": [0.5]},
        "absolute_metrics": {"mean_episode_return": [99]},
    }
    data = {name: {"3m": {"Theirs": {"seed_7": run}}} for name in ("SMAC", "SMAX")}
    path = write(tmp_path / "theirs.json", json.dumps(data), "utf-8-sig")
    assert finals(tasks_in(path)) == {("SMAC/3m", "Theirs"): [6], ("SMAX/3m", "Theirs"): [6]}
    (record,) = tasks_in(stored(path), metric="battle_won")[0].groups[0].runs
    assert (record.seed, record.table.tolist()) == (7, [[100, 1, 0.005], [900, 9, 0.8]])


def test_our_own_marl_eval_file_gives_each_run_once_on_its_task(tmp_path):
    plan = [("qmix", "A", 3), ("qmix", "B", 4), ("vdn", "A", 5)]
    runs = make_runs(tmp_path / "runs", *({"algo": a, "env": e, "returns": [0, r]} for a, e, r in plan))
    path = write(tmp_path / "marl-eval.json", json.dumps(marl_eval(compare(tasks_in(runs)))[0]))
    tasks = tasks_in(path)
    assert finals(tasks) == {("a", "qmix"): [3], ("a", "vdn"): [5], ("b", "qmix"): [4]}
    assert not tables.problems(tasks).rows
    assert labels_in(runs, path)["B"] == ["qmix", "qmix (marl-eval)"]


def test_json_of_another_layout_is_not_called_damaged(tmp_path):
    with pytest.raises(InputError, match=r"neither a report's curves\.json nor in marl-eval's layout"):
        tasks_in(write(tmp_path / "other.json", '{"scores": [1, 2]}'))
