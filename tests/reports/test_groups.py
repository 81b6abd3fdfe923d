import shutil

import numpy as np
import pytest

from marl import InputError
from marl.reports import comparisons, tables
from marl.reports.figures.curves import seed_curves
from marl.reports.records import curves_text
from marl.reports.settings import shorten_paths
from marl.reports.sources import read_sources
from tests.reports.support import labels_in, make_plan, make_run, make_runs, tasks_in


@pytest.mark.parametrize(
    ("configs", "labels"),
    [
        ([{}, {"algo": "mappo"}], ["mappo", "qmix"]),
        ([{"lr": 0.1}, {"lr": 0.2}, {"algo": "vdn"}], ["qmix lr=0.1", "qmix lr=0.2", "vdn"]),
        ([{}, {"steps": 900_000}], ["qmix steps=1000", "qmix steps=900000"]),
        ([{"algo": "maddpg", "lr": lr} for lr in (0.1, 0.2)], ["maddpg lr=0.1", "maddpg lr=0.2"]),
        ([{}, {"core": "none"}], ["qmix core=gru", "qmix core=none"]),
        ([{}, {"epsilon.steps": 7}], ["qmix epsilon.steps=150", "qmix epsilon.steps=7"]),
        ([{"lr": 1, "l2": 1}, {"lr": 2, "l2": 2}], ["qmix l2=1, lr=1", "qmix l2=2, lr=2"]),
        ([{}, {"seed": 2, "workers": 3, "log_every": 7, "eval_every": 9, "checkpoint_every": 0}], ["qmix"]),
        ([{}, {"env": "twin", "eval_env": "a"}], ["qmix env=a", "qmix env=twin"]),
        (
            [{}, {"hidden_size": 8, "layer_norm": False, "last_action": True, "td_lambda": 0.9}],
            ["qmix hidden_size=64, +3 more", "qmix hidden_size=8, +3 more"],
        ),
        ([{"lr": 0.002554377571908893}, {"lr": 0.0012345}], ["qmix lr=0.0012345", "qmix lr=0.00255"]),
        ([{"encoder": "m:" + "A" * 50}, {"encoder": "m:" + "B" * 50}], ["qmix variant 1", "qmix variant 2"]),
    ],
)
def test_labels_name_what_tells_methods_apart(tmp_path, configs, labels):
    assert labels_in(make_runs(tmp_path, *configs)) == {"a": labels}


def test_the_task_is_the_scored_env_with_its_arguments(tmp_path):
    twin = {"env": "twin", "env_args": {"sight": 2}, "eval_env": "a"}
    make_runs(tmp_path, twin, twin | {"eval_env_args": {}}, {"env_args": {"N": 4}}, {"max_episode_steps": 9})
    assert list(labels_in(tmp_path)) == ["a", "a (max_episode_steps=9)", "a (N=4)", "a (sight=2)"]


def test_a_method_tuned_for_each_task_is_one_method(tmp_path):
    make_runs(tmp_path, {"lr": 0.1}, {"env": "b", "lr": 0.2, "steps": 5000})
    assert labels_in(tmp_path) == {"a": ["qmix"], "b": ["qmix"]}
    make_runs(tmp_path / "more", {"lr": 0.5}, {"env": "b", "lr": 0.5, "steps": 5000})
    assert labels_in(tmp_path) == {task: ["qmix lr=0.5", "qmix, tuned per task"] for task in "ab"}


def test_a_sweeps_method_stays_whole_beside_a_variant_on_one_task(tmp_path):
    configs = [{"algo": "qmix", "env": "a", "lr": 0.1}, {"algo": "qmix", "env": "b", "lr": 0.2}]
    make_plan(make_runs(tmp_path / "ours", *configs), [(str(i), 1, c) for i, c in enumerate(configs)])
    make_run(tmp_path / "theirs", lr=0.5)
    assert labels_in(tmp_path) == {
        "a": ["qmix lr=0.5", "qmix, tuned per task"],
        "b": ["qmix, tuned per task"],
    }


def test_a_key_that_an_older_release_lacks_splits_nothing(tmp_path):
    make_runs(tmp_path, {}, {"seed": 2})
    with (tmp_path / "1" / "config.yaml").open("a") as file:
        file.write("new_key: 3\n")
    assert labels_in(tmp_path) == {"a": ["qmix"]}


def test_paths_keep_only_what_tells_them_apart():
    everyone = [
        {"env": path} for path in ("/x/v1/e.py:E", "/x/v2/e.py:E", "/y/z/f.py:F", "z/f.py:F", r"C:\u\g.py:G")
    ]
    shorten_paths(everyone)
    assert [one["env"] for one in everyone] == ["v1/e.py:E", "v2/e.py:E", "z/f.py:F", "z/f.py:F", "g.py:G"]


def test_reward_rules_do_not_mix_on_one_task(tmp_path):
    make_runs(tmp_path, {}, {"env": "b", "team_reward": "mean"})
    assert [task.team_reward for task in tasks_in(tmp_path)] == ["sum", "mean"]
    make_run(tmp_path / "odd", algo="vdn", team_reward="mean")
    with pytest.raises(InputError, match=r"on a have different reward rules.*mean \(vdn, seed 1\)"):
        tasks_in(tmp_path)


def test_only_finished_runs_count_and_the_rest_are_named(tmp_path):
    make_runs(
        tmp_path,
        {"returns": [5, 1]},
        {"seed": 2, "returns": [0, 3]},
        {"seed": 3, "returns": [50], "status": "running", "reached": 0.5},
        {"seed": 4, "returns": [50], "reached": 0.5},
        {"seed": 5, "returns": [float("nan")]},
        {"seed": 6, "algo": "vdn", "returns": [], "status": "failed"},
    )
    with (tmp_path / "2" / "metrics.jsonl").open("a") as file:
        file.write('{"step": 6')
    tasks = tasks_in(tmp_path)
    *start, final, best = tables.scores(tasks).rows[0]
    assert (start, final.value, best.value) == (["a", "qmix", 1000, 2, 4], 2, 4)
    assert tasks[0].bounds == (0, 5)
    rows = tables.problems(tasks).rows
    assert [row[2:] for row in rows[:4]] == [
        ["3", "unfinished (running), last evaluated at step 500 of 1,000"],
        ["4", "ended, but last evaluated at step 500 of 1,000"],
        ["5", "an evaluation is not a finite number"],
        ["6", "missing"],
    ]
    assert rows[-1][1:] == ["vdn", "6", "unfinished (failed), never evaluated"]


def test_a_sweep_names_the_runs_that_never_started(tmp_path):
    make_run(tmp_path / "deep" / "one", lr=0.1)
    make_run(tmp_path / "vdn", algo="vdn", seed=7)
    base = {"algo": "qmix", "env": "a", "steps": 1000, "lr": 0.1}
    make_plan(
        tmp_path,
        [
            ("deep/one", 1, base),
            ("deep/two", 2, base),
            ("other", 1, base | {"lr": 0.2}),
            ("vdn", 7, {"algo": "vdn", "env": "a"}),
            ("elsewhere", 1, base | {"env": "b"}),
        ],
    )
    assert tables.problems(tasks_in(tmp_path)).rows == [
        ["a", "qmix", "2", "missing"],
        ["a", "qmix lr=0.2", "1", "missing"],
        ["b", "qmix", "1", "missing"],
    ]


def test_a_single_run_beside_a_sweep_lacks_none_of_its_seeds(tmp_path):
    make_run(tmp_path / "sweep" / "one", seed=1)
    make_plan(tmp_path / "sweep", [("one", 1, {"algo": "qmix", "env": "a", "steps": 1000})])
    make_run(tmp_path / "mine", algo="vdn", seed=7)
    (task,) = tasks_in(tmp_path)
    assert [group.expected for group in task.groups] == [{1}, {7}]


def test_a_run_given_twice_is_one_seed(tmp_path):
    run = make_run(tmp_path / "runs" / "one", [1, 2])
    shutil.copytree(run, tmp_path / "copy")
    make_run(tmp_path / "earlier", [1], status="running", reached=0.5)
    (tmp_path / "runs" / "loop").symlink_to(tmp_path)
    tasks = tasks_in(tmp_path / "earlier", run, tmp_path)
    assert (tasks[0].groups[0].final.tolist(), tables.problems(tasks).rows) == ([2], [])


def test_of_two_results_for_one_seed_the_first_counts_and_that_is_said(tmp_path):
    tasks = tasks_in(make_run(tmp_path / "z", [1, 9]), make_run(tmp_path / "a", [1, 2, 3]))
    assert tasks[0].groups[0].final.tolist() == [9]
    assert "2 runs with different evaluations" in tables.problems(tasks).rows[0][3]


def test_curves_join_seeds_that_evaluated_at_other_steps(tmp_path):
    make_runs(tmp_path, {"returns": [0, 4]}, {"seed": 2, "returns": [9, 2, 2, 2], "pace": 3})
    steps, seconds, values = seed_curves(tasks_in(tmp_path)[0].groups[0])
    assert (steps.tolist(), seconds.mean(axis=0).tolist()) == ([500, 750, 1000], [3.5, 5.25, 7])
    assert values.tolist() == [[0, 2, 4], [2, 2, 2]]


def test_methods_are_compared_only_on_tasks_that_they_share(tmp_path):
    plan = {"qmix": "abc", "vdn": "ab", "iql": "c", "ppo": "de"}
    make_runs(tmp_path, *({"algo": algo, "env": env} for algo, envs in plan.items() for env in envs))
    found = [("".join(t.label for t in c.tasks), c.methods) for c in comparisons.compare(tasks_in(tmp_path))]
    assert found == [("ab", ["qmix", "vdn"]), ("de", ["ppo"]), ("c", ["iql", "qmix"])]


def test_scores_are_normalised_by_the_tasks_bounds(tmp_path):
    make_runs(
        tmp_path, {"returns": [-80, -30]}, {"seed": 2, "returns": [20, -5]}, {"env": "b", "returns": [1, 3]}
    )
    (comparison,) = comparisons.compare(tasks_in(tmp_path))
    np.testing.assert_allclose(np.concatenate(comparison.scores["qmix"]), [0.5, 0.75, 1])


def test_different_mixers_are_never_one_method_tuned_per_task(tmp_path):
    make_runs(tmp_path, {}, {"mixer": "m:Mine"}, {"env": "b"}, {"env": "b", "mixer": "qatten"})
    assert labels_in(tmp_path) == {
        "a": ["qmix mixer=m:Mine", "qmix mixer=qmix"],
        "b": ["qmix mixer=qatten", "qmix mixer=qmix"],
    }


def test_methods_that_each_have_a_task_of_their_own_meet_on_the_rest(tmp_path):
    plan = {"qmix": "abc", "vdn": "abd"}
    make_runs(tmp_path, *({"algo": algo, "env": env} for algo, envs in plan.items() for env in envs))
    found = [("".join(t.label for t in c.tasks), c.methods) for c in comparisons.compare(tasks_in(tmp_path))]
    assert found == [("abc", ["qmix"]), ("abd", ["vdn"]), ("ab", ["qmix", "vdn"])]


def test_a_task_that_nobody_learnt_is_no_perfect_score(tmp_path):
    make_runs(tmp_path, {"returns": [0, 0]}, {"env": "b", "returns": [0, 10, 2]})
    (comparison,) = comparisons.compare(tasks_in(tmp_path))
    assert [task.label for task in comparison.tasks] == ["b"]
    assert comparison.iqm["qmix"].value == pytest.approx(0.2)


def test_a_comparison_names_its_tasks_as_text_and_owns_up_to_unequal_steps(tmp_path):
    make_runs(tmp_path, {"env": "<a>\nb_c"}, {"env": "<a>\nb_c", "algo": "vdn", "steps": 9000})
    table = tables.improvement(*comparisons.compare(tasks_in(tmp_path)))
    assert table.to_markdown().endswith("different numbers of steps on: &lt;a&gt; b\\_c.\n")
    assert table.to_latex().splitlines()[0].endswith("steps on: <a> b_c.")


def test_the_episodes_behind_a_score_are_stated_and_stored(tmp_path):
    make_runs(tmp_path, {"eval_episodes": 2}, {"seed": 2, "eval_episodes": 200})
    (tmp_path / "stored.json").write_text(curves_text(read_sources([tmp_path])))
    assert tables.methods(tasks_in(tmp_path / "stored.json")).rows[0][2:4] == ["1 2", "2 or 200"]


def test_a_label_names_a_method_however_long_it_is(tmp_path):
    long = "Ours, " + "with more words " * 4 + "too"
    make_runs(tmp_path, {"label": long}, {"label": "Plain", "lr": 0.1}, {"label": "Plain", "lr": 0.5}, {})
    assert labels_in(tmp_path) == {"a": [long, "Plain lr=0.1", "Plain lr=0.5", "qmix"]}


def test_one_label_is_one_method_across_tasks(tmp_path):
    make_runs(tmp_path, {"label": "Ours"}, {"label": "Ours", "env": "b", "algo": "vdn"})
    (comparison,) = comparisons.compare(tasks_in(tmp_path))
    assert (comparison.methods, len(comparison.tasks)) == (["Ours"], 2)


@pytest.mark.parametrize(
    ("runs", "labels"),
    [
        ({"config=ours": {"l2": 1}, "config=base": {}}, {"a": ["base", "ours"]}),
        ({"config=ours": {}, "config=same": {}}, {"a": ["ours", "same"]}),
        ({"config=ours": {"label": "Mine"}, "config=base": {}}, {"a": ["base", "Mine"]}),
        ({"config=ours": {}, "lone": {"seed": 2}}, {"a": ["ours"]}),
        ({"config=ours/1": {"lr": 1}, "config=ours/2": {"lr": 2}}, {"a": ["ours lr=1", "ours lr=2"]}),
        ({"config=tuned/1": {}, "config=tuned/2": {"algo": "vdn"}}, {"a": ["qmix", "vdn"]}),
        ({"config=on_a": {}, "config=on_b": {"env": "b"}}, {"a": ["qmix"], "b": ["qmix"]}),
    ],
)
def test_a_sweeps_config_names_its_method(tmp_path, runs, labels):
    for path, settings in runs.items():
        make_run(tmp_path / path, **settings)
    assert labels_in(tmp_path) == labels


def test_tasks_that_differ_only_in_their_map_go_by_it(tmp_path):
    make_runs(tmp_path, *({"env_args": {"map": name, "fog": 1}} for name in ("3m", "8m")))
    assert [task.title for task in tasks_in(tmp_path)] == ["3m", "8m"]
