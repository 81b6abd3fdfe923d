"""What a report takes from `run.json`: the run's code, its warnings, and how its numbers were reduced."""

import json

import pytest

import marl
from marl.reports import tables
from marl.reports.comparisons import compare
from marl.reports.marl_eval import marl_eval
from tests.reports.support import finals, labels_in, make_run, make_runs, note, stored, tasks_in

MINE = {"label": "Mine", "learner": "mine.py:Mine"}


def coded(folder, key, content, **settings):
    return note(make_run(folder, **settings), code={key: {"mine.py": "same", "helper.py": content}})


def test_runs_whose_code_differs_are_two_methods_under_one_label(tmp_path):
    for seed, content in enumerate(["buggy", "mended", "mended"], 1):
        coded(tmp_path / "runs" / str(seed), "learner", content, seed=seed, returns=[0, seed], **MINE)
    for source in (tmp_path / "runs", stored(tmp_path / "runs")):
        found = finals(tasks_in(source))
        assert sorted(found.values()) == [[1], [2, 3]]
        assert all(label.startswith("Mine code.learner=") for _, label in found)


@pytest.mark.parametrize(("second", "comparisons"), [("buggy", 1), ("mended", 2)])
def test_a_method_that_was_edited_between_two_tasks_is_not_averaged_over_them(tmp_path, second, comparisons):
    coded(tmp_path / "1", "learner", "buggy", **MINE)
    coded(tmp_path / "2", "learner", second, env="b", **MINE)
    assert len(compare(tasks_in(tmp_path))) == comparisons


def test_code_of_another_name_needs_no_hash_in_its_label(tmp_path):
    for name in "AB":
        coded(tmp_path / name, "mixer", name, mixer=f"m:{name}")
    assert labels_in(tmp_path) == {"a": ["qmix mixer=m:A", "qmix mixer=m:B"]}


@pytest.mark.parametrize("key", ["env", "opponents"])
def test_an_edited_env_or_opponent_makes_another_task(tmp_path, key):
    coded(tmp_path / "1", key, "easy")
    coded(tmp_path / "2", key, "hard")
    coded(tmp_path / "3", key, "hard", algo="vdn")
    assert sorted(labels_in(tmp_path).values()) == [["qmix"], ["qmix", "vdn"]]


def test_an_edited_training_env_makes_another_method_on_the_scored_one(tmp_path):
    for content in ("rough", "fine"):
        coded(tmp_path / content, "env", content, env="twin.py:make", eval_env="a")
    assert len(labels_in(tmp_path)["a"]) == 2


def test_the_runs_warnings_are_shown_with_their_seeds_and_without_folders(tmp_path, caplog):
    edited = f"{tmp_path}/mine.py has been edited. See docs/runs.md."
    note(make_run(tmp_path / "runs/1"), warnings=["No better than <random>.", edited])
    note(make_run(tmp_path / "runs/2", seed=2), warnings=["No better than <random>."])
    assert marl.report(stored(tmp_path / "runs")).tables["warnings"].rows == [
        ["a", "qmix", "1 2", "No better than <random>."],
        ["a", "qmix", "1", "mine.py has been edited. See docs/runs.md."],
    ]
    assert "qmix on a, seed 1 2: No better than <random>." in caplog.messages


def with_costs(folder, costs, summed_after=None, **settings):
    run = make_run(folder, **settings)
    with (run / "metrics.jsonl").open("a") as file:
        for step, cost in zip((500, 1000), costs, strict=True):
            row = {"step": step, "seconds": 1, "eval_info_cost": cost, "eval_info_fuel": 3}
            print(json.dumps(row), file=file)
    return run if summed_after is None else note(run, summed={"cost": summed_after})


@pytest.mark.parametrize(
    ("summed_after", "metric", "title"),
    [
        (0, "cost", "Final cost (episode sum)"),
        (0, "fuel", "Final fuel (last step)"),
        (0, "loss", "Final loss"),
        (None, "cost", "Final cost (last step)"),
        (1000, "cost", "Final cost (last step)"),
    ],
)
def test_a_number_from_info_says_how_it_was_reduced(tmp_path, summed_after, metric, title):
    tasks = tasks_in(stored(with_costs(tmp_path / "run", [9, 9], summed_after)), metric=metric)
    table = tables.results("results", tasks, ["qmix"], "none")
    assert table.title == title and table.caption.startswith(title)


def test_a_last_steps_cost_is_never_pooled_with_a_sum(tmp_path):
    with_costs(tmp_path / "last", [0, 0])
    with_costs(tmp_path / "summed", [9, 9], 0, seed=2)
    tasks = tasks_in(tmp_path, metric="-cost")
    assert finals(tasks) == {("a", "qmix"): [9]}
    assert tables.problems(tasks).rows == [
        ["a", "qmix", "1", "has cost (last step), which cannot be compared with cost (episode sum)"]
    ]
    by_return = tasks_in(tmp_path)
    assert finals(by_return) == {("a", "qmix"): [1, 1]}
    entry = marl_eval(compare(by_return))[0]["comparison_1"]["a"]["qmix"]["run_1"]["step_1"]
    assert "fuel" in entry and "cost" not in entry


def test_a_curves_file_of_format_2_holds_last_steps_costs(tmp_path):
    path = stored(with_costs(tmp_path / "last", [0, 0]))
    data = json.loads(path.read_text()) | {"format_version": 2}
    del data["groups"][0]["runs"][0]["reductions"]
    path.write_text(json.dumps(data))
    summed = with_costs(tmp_path / "summed", [9, 9], 0, seed=2)
    assert finals(tasks_in(path, summed, metric="cost")) == {("a", "qmix"): [9]}


def test_a_run_that_began_to_sum_when_it_was_resumed_has_two_curves(tmp_path):
    run = with_costs(tmp_path / "run", [0, 9], 500)
    for metric, best in (("-cost", [9]), ("cost_at_last_step", [0])):
        assert tasks_in(run, metric=metric)[0].groups[0].best.tolist() == best


def test_centralised_methods_are_marked(tmp_path):
    make_runs(tmp_path, {"algo": "mat"}, {"algo": "muzero"}, {"network": "comm"}, {"algo": "mappo"})
    marked = ["mappo", "MAT (centralised)", "muzero (centralised)", "qmix (centralised)"]
    tasks = tasks_in(tmp_path, labels={"mat": "MAT"})
    assert [group.label for group in tasks[0].groups] == marked
    assert tables.scores(tasks).caption.endswith("agents that act alone: MAT, muzero, qmix.")


def test_a_single_agent_is_not_centralised(tmp_path):
    run = note(make_run(tmp_path / "run", algo="muzero"), env_spec={"agents": ["only"]})
    assert labels_in(stored(run)) == {"a": ["muzero"]}
