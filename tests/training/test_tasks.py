"""`tasks` and `eval_tasks`: one policy for teams of unlike size, with a curve for each task."""

import json
import shutil
from pathlib import Path

import numpy as np
import pettingzoo
import pytest

import marl
from marl.agents import Actor
from marl.config.sources import override
from marl.config.yaml_file import Document
from marl.evaluation.scoring import episode_seeds, evaluate
from marl.reports.arrangement import arrange
from marl.reports.records import curves_text
from marl.reports.sources import read_sources
from marl.store.folder import RunFolder
from marl.training.wandb_logger import shared_settings
from tests.envs.test_padding import CLINICS, Clinic
from tests.runs import LINEAR, at_steps, outcome, resume, rows, train
from tests.support import make_config

CLINIC = "tests.envs.test_padding:Clinic"
SPREAD = LINEAR | {"env": "fast/simple_spread", "steps": 200, "lr": 1e-5, "eval_every": 0}
SPREAD |= {"env_args.max_cycles": 7, "tasks": [{"N": 2}, {"N": 4}], "eval_tasks.between.N": 3}
SMALLER = {"foes": 1, "hurt": 2}
LARGER = {"medics": 3, "foes": 3, "hurt": 5}


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    """A run that has learnt both clinics, and its export."""
    folder = tmp_path_factory.mktemp("tasks")
    settings = {"algo": "ippo", "env": CLINIC, "tasks": list(CLINICS), "network": "attention", "core": "none"}
    settings |= {"steps": 2000, "num_envs": 4, "rollout_steps": 25, "lr": 0.02, "hidden_size": 16}
    settings |= {"workers": 0, "eval_every": 0, "eval_episodes": 6, "eval_tasks": {"larger": LARGER}}
    run = train(folder / "run", settings)
    return run, run.export(folder / "policy.onnx")


def served(policy, env, seed=0):
    """The return of one episode in the env's own loop."""
    observations, infos = env.reset(seed=seed)
    policy.reset()
    total = 0
    while env.agents:
        observations, rewards, _, _, infos = env.step(policy.act(observations, infos))
        total += sum(rewards.values())
    return total


@pytest.mark.slow
def test_one_policy_learns_every_task_and_each_has_its_curve(learnt):
    last = rows(learnt[0])[-1]
    best = {"medics=2,foes=2,hurt=1": 9, "guards=2,foes=1,hurt=3": 9, "larger": 12}
    assert {name: last[f"task/{name}/eval_return_mean"] for name in best} == best
    assert rows(learnt[0])[1]["return_mean"] < 5 and last["eval_return_mean"] == 9


@pytest.mark.slow
def test_one_export_plays_them_all_and_sizes_that_it_never_saw(learnt):
    policy = marl.load_policy(learnt[1])
    for args in (*CLINICS, SMALLER, LARGER, *CLINICS):
        env = Clinic(**args)
        assert served(policy, env) == 3 * len(env.possible_agents)
    assert evaluate(learnt[1], 4, settings={"env": CLINIC, "env_args": CLINICS[1]}).return_mean == 9


@pytest.mark.slow
def test_eval_plays_the_tasks_unless_an_argument_picks_one(learnt):
    assert evaluate(learnt[0].path, 6, settings={"env_args": {"medics": 1, "guards": 1}}).returns == (6,) * 6
    assert evaluate("random", 20, settings={"env": CLINIC, "tasks": [{}, {"medics": 40}]}).return_std > 5


@pytest.mark.usefixtures("linear")
def test_flat_observations_resume_exactly_and_are_served_as_they_are_scored(tmp_path):
    with at_steps({130: lambda _: shutil.copytree(tmp_path / "run", tmp_path / "killed")}):
        run = train(tmp_path / "run", SPREAD, eval_env="mpe/simple_spread")
    assert outcome(resume(tmp_path / "killed")) == outcome(run)
    exported = run.export(tmp_path / "policy.onnx")
    between = marl.load_policy(exported, env="mpe/simple_spread", env_args={"N": 3})
    policy = marl.load_policy(exported)
    for name, n, player in (("N=2", 2, policy), ("N=4", 4, policy), ("between", 3, between)):
        env = pettingzoo.make("parallel", "mpe/simple_spread", N=n, max_cycles=7)
        returns = [served(player, env, int(seed)) for seed in episode_seeds(0, 2)]
        assert np.mean(returns) == pytest.approx(rows(run)[-1][f"task/{name}/eval_return_mean"])
    assert marl.trace(run, env_args={"N": 2}, out=tmp_path / "trace.csv") is not None
    assert run.collect(tmp_path / "a.h5", 2, epsilon=0.5).length_mean == 7
    assert run.collect(tmp_path / "b.h5", 2, env_args={"N": 2, "max_cycles": 3}).length_mean == 3


@pytest.mark.usefixtures("linear")
def test_a_report_shows_each_task_beside_the_runs_on_it_alone(tmp_path):
    run = train(tmp_path / "all", SPREAD, steps=40)
    train(tmp_path / "one", LINEAR, env=SPREAD["env"], env_args={"N": 2, "max_cycles": 7}, steps=40)
    records = read_sources([tmp_path])
    (tmp_path / "curves.json").write_text(curves_text(records))
    for found in (records, read_sources([tmp_path / "curves.json"])):
        tasks = {task.title: task for task in arrange(found).tasks}
        assert {title: len(task.groups) for title, task in tasks.items()} == {
            "fast/simple_spread (N=2, max_cycles=7)": 2,
            "fast/simple_spread (N=4, max_cycles=7)": 1,
            "between": 1,
        }
        assert tasks["between"].groups[0].final == rows(run)[-1]["task/between/eval_return_mean"]


class Counting(Actor):
    """Plays 0, 1, 2 and so on, by the count that it keeps and by its last action."""

    def begin(self, rng):
        return {"_count": np.zeros((self.spec.n_agents, 1), int)}

    def advance(self, inputs, rng):
        return {"_count": inputs["_count"] + 1}

    def select(self, envs, inputs, step):
        certain = {"log_prob": np.zeros(inputs["alive"].shape)} if self.training else {}
        wanted = np.arange(5) == (inputs["_count"] + inputs["last_actions"]) // 2
        return {"actions": (inputs["legal"] * (1 + wanted)).argmax(axis=-1)[..., None]} | certain


@pytest.mark.usefixtures("linear")
def test_an_actor_keeps_its_arrays_and_last_actions_in_a_smaller_task(tmp_path):
    run = train(tmp_path, SPREAD, actor=Counting, steps=20, **{"env_args.max_cycles": 4})
    env = pettingzoo.make("parallel", "mpe/simple_spread", N=2)
    policy, seen = marl.load_policy(run), env.reset(seed=0)[0]
    assert [policy.act(seen) for _ in range(3)] == [{"agent_0": t, "agent_1": t} for t in range(3)]


@pytest.mark.usefixtures("linear")
def test_partners_play_in_every_task(tmp_path):
    alone = train(tmp_path / "a", SPREAD, steps=20, lr=0.0)
    seated = train(tmp_path / "b", SPREAD, steps=20, lr=0.0, team="agent_0", partners=[str(alone.path)])
    assert all(np.isfinite(rows(seated)[-1][f"task/{name}/eval_return_mean"]) for name in ("N=2", "between"))
    assert rows(seated)[-1]["task/N=4/eval_return_mean"] < rows(seated)[-1]["task/N=2/eval_return_mean"]


@pytest.mark.usefixtures("linear")
def test_a_schedule_applies_to_every_task(tmp_path):
    schedule = {"max_cycles": {"shape": "piecewise", "points": [[0, 2], [100, 2], [101, 4]], "whole": True}}
    run = train(tmp_path, SPREAD, env_schedule=schedule, steps=160, log_every=20)
    lengths = [row["length_mean"] for row in rows(run) if "length_mean" in row]
    assert (lengths[0], lengths[-1]) == (2, 4)
    assert len(RunFolder(tmp_path).spec().tasks) == 2


@pytest.mark.usefixtures("linear")
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tasks": ["3m", "8m"]}, "a list of the env's arguments"),
        ({"tasks": [{"N": n} for n in range(101)]}, "over the limit of 100"),
        ({"tasks": [{"N": 2}, {"n": 3}]}, "tasks: with the arguments .*env_args.n is not supported"),
        ({"eval_tasks.odd.n": 3}, "eval_tasks.odd: env_args.n is not supported"),
        ({"eval_tasks.odd": 3}, "give a name to each"),
        ({"eval_tasks.N=2.N": 1}, "has the name of the task"),
        ({"eval_tasks.large.N": 5}, "eval_tasks.large does not fit the policy"),
        ({"env_schedule.N": {"start": 2, "end": 3}}, "since `tasks` set it"),
    ],
)
def test_a_mistake_is_refused_and_leaves_no_run(settings, message, tmp_path):
    with pytest.raises(marl.InputError, match=message):
        train(tmp_path / "run", SPREAD, **settings)
    assert not Path(tmp_path / "run").exists()


def test_an_argument_that_is_given_later_wins_over_the_tasks():
    def left(tasks, **given):
        return override(Document({"tasks": tasks}), given).values["tasks"]

    assert left([{"map": "3m"}, {"map": "8m"}], **{"env_args.map": "25m"}) == []
    assert left([{"map": "3m"}], **{"env_args.max_steps": 5}) == [{"map": "3m"}]
    assert left([{"map": "3m", "a": {"b": 1, "c": 2}}], **{"env_args.a.b": 5}) == [
        {"map": "3m", "a": {"c": 2}}
    ]


def test_a_tasks_secrets_are_not_shared():
    config = make_config(algo="ppo", env="x", tasks=[{"token": "abc"}], eval_tasks={"a": {"password": "abc"}})
    assert "abc" not in json.dumps(shared_settings(config))
