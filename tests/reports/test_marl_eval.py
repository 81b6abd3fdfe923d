import numpy as np

from marl.reports.comparisons import compare
from marl.reports.marl_eval import marl_eval
from tests.reports.support import make_runs, tasks_in


def exported(*sources):
    data, notes = marl_eval(compare(tasks_in(*sources)))
    return data["comparison_1"]["a"], " ".join(notes)


def test_counts_are_equal_and_the_cut_is_stated(tmp_path):
    make_runs(
        tmp_path, {"env": "A"}, {"env": "A", "seed": 2}, {"env": "A", "algo": "vdn", "returns": [1, 2, 3, 4]}
    )
    methods, notes = exported(tmp_path)
    assert list(methods["qmix"]) == ["run_1"]
    entries = methods["vdn"]["run_1"]
    assert [entry["return"] for entry in entries.values()] == [[1], [2], [4], [4]]
    assert "cut to 1 of each method's seeds and 2 of each run's evaluations" in notes
    assert "repeats the first evaluation at step 0" in notes


def test_each_entry_is_drawn_at_its_own_step(tmp_path):
    rows = [f"m,a,1,{step},{step}" for step in (0, 100, 200, 300)]
    (tmp_path / "m.csv").write_text("\n".join(["method,task,seed,step,value", *rows]))
    methods, notes = exported(tmp_path / "m.csv")
    *entries, absolute = methods["m"]["run_1"].values()
    interval = np.diff([entry["step_count"] for entry in [*entries, absolute]], prepend=0).mean()
    assert [(entry["step_count"], *entry["return"]) for entry in entries] == [
        (i * interval,) * 2 for i in range(4)
    ]
    assert not notes


def test_names_have_no_commas_and_differ_in_more_than_case(tmp_path):
    make_runs(tmp_path, {"lr": 1, "l2": 1}, {"lr": 2, "l2": 2}, {"label": "VDN"}, {"algo": "vdn"})
    assert sorted(exported(tmp_path)[0]) == ["qmix l2=1; lr=1", "qmix l2=2; lr=2", "vdn #1", "vdn #2"]


def test_every_metric_that_the_runs_share_is_there(tmp_path):
    make_runs(tmp_path, {"wins": [0.25, 0.5]})
    entry = exported(tmp_path)[0]["qmix"]["run_1"]["step_3"]
    assert entry == {
        "step_count": 1000,
        "battle_won": [0.5],
        "loss": [0.5],
        "return": [1],
        "return_mean": [-99],
    }
