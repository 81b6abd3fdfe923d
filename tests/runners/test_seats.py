"""Pools of partners and opponents: who is drawn, what each policy is shown, and resuming."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import marl
from marl.cli.outcome import print_outcome
from marl.evaluation.collection import collect
from marl.evaluation.pools import Sources, fill
from marl.evaluation.scoring import evaluate
from marl.evaluation.tasks import env_config, task_settings
from marl.evaluation.trained import Trained
from marl.kernels.compiled import Compiled
from marl.reports.settings import from_config, label_keys, task_of
from marl.store import archive
from marl.store.folder import RunFolder
from marl.store.pool import keep_policies, kept_policies
from marl_envs.team import open_env
from tests.envs import stubs
from tests.envs.support import one
from tests.runners.ray.support import finish, make_remote
from tests.runs import LINEAR, ROOT, checkpoints, outcome, resume, train
from tests.support import make_config

OTHERS = "tests.runners.others"
STUBS = "tests.envs.stubs"
ECHO = LINEAR | {"env": f"{OTHERS}:Echo", "steps": 200, "num_envs": 4, "lr": 1e-4, "eval_episodes": 4}


class Spy:
    """A model that always takes one action, counts its steps in its hidden state, and keeps its inputs."""

    def __init__(self, spec, action=1):
        self.action = action
        self.calls = []
        inputs = {"obs": (spec.obs_size,), "memory": (1,), "last_reward": ()}
        self.layouts = {"step": {key: (shape, np.dtype(np.float32)) for key, shape in inputs.items()}}

    def facts(self):
        return {}

    def call(self, function, inputs):
        self.calls.append({key: array.copy() for key, array in inputs.items()})
        actions = np.full((len(inputs["obs"]), 1), self.action, np.int32)
        return {
            "scores": np.zeros((len(actions), 3)),
            "actions": actions,
            "next_memory": inputs["memory"] + 1,
        }


def seated(trained_in, count, trained_with=None, **settings):
    """Opens envs in which `self` is a spy that was trained in the env `trained_in`."""
    task = task_settings({}, settings)
    env = open_env(env_config(task), count)
    spy = Spy(trained_in.spec)
    own = [Trained(make_config(algo="iql", **trained_with or {}), trained_in.spec, spy)]
    fill(env.others, task, Sources(own), np.random.default_rng(0))
    return env, spy


def rewards_of(env, steps):
    """Plays the first action in each env, and returns the rewards `[steps, E]`."""
    rows = np.arange(env.num_envs)
    env.reset(rows, rows)
    idle = {"actions": np.zeros((len(rows), env.spec.n_agents, 1), np.int32)}
    return np.array([env.step(rows, idle).reward for _ in range(steps)])


def test_each_episode_draws_one_member_and_a_network_is_called_once_for_all_its_envs():
    pool = [f"{OTHERS}:two", "self", "self", "self"]
    env, spy = seated(one(stubs.Stub), 200, env=f"{OTHERS}:Echo", opponents=pool)
    rewards = rewards_of(env, 3)
    assert (rewards == rewards[0]).all() and set(rewards[0]) == {1, 2}
    count = (rewards[0] == 1).sum()
    assert count == pytest.approx(150, abs=20)
    assert [call["memory"].tolist() for call in spy.calls] == [[[t]] * 2 * count for t in range(3)]
    assert (spy.calls[0]["obs"].any(axis=1).reshape(count, 2).sum(axis=1) == 1).all()  # its own seat alone


def test_like_networks_share_a_guest_and_a_trace_and_act_exactly_as_they_would_alone(tmp_path, monkeypatch):
    keys = ECHO | {"algo": "iql", "core": "gru", "last_action": True, "last_reward": True, "lr": 0.05}
    run = train(tmp_path, keys, steps=60, checkpoint_every=20, keep_checkpoints="all", eval_every=0)
    names = [f"{run.path}@{step}" for step in (20, 40, 60)]
    traced, trace = [], Compiled.trace
    monkeypatch.setattr(Compiled, "trace", lambda *given: traced.append(1) or trace(*given))

    def play(opponents):
        """Returns each env's policy, its actions `[T, E]` in two episodes, and its hidden states."""
        task = task_settings({}, {"env": f"{OTHERS}:Echo", "opponents": opponents})
        with open_env(env_config(task), 24) as env:
            fill(env.others, task, Sources(), np.random.default_rng(0))
            actions = np.concatenate([rewards_of(env, 3), rewards_of(env, 3)])
        (guest,) = env.others.state()["guests"]
        return env.others.state()["sits"][0] - 1, actions, guest["carried"]["memory"]

    drawn, actions, memory = play(names)
    assert len(traced) <= 1 and set(drawn) == {0, 1, 2}
    monkeypatch.setattr(Compiled, "borrow", lambda *given: None)
    for i, name in enumerate(names):
        _, own_actions, own_memory = play([name])
        np.testing.assert_array_equal(actions[:, drawn == i], own_actions[:, drawn == i])
        np.testing.assert_array_equal(memory[drawn == i], own_memory[drawn == i])
        assert not np.allclose(memory[drawn != i], own_memory[drawn != i])


@pytest.mark.parametrize(
    ("other", "guests"), [({"seed": 5}, 1), ({"epsilon.end": 0.5}, 2), ({"team_reward": "mean"}, 2)]
)
def test_members_that_act_in_other_ways_get_guests_of_their_own(other, guests):
    spec = one(stubs.Stub).spec
    usual = {"algo": "iql", "team_reward": "sum"}
    own = [Trained(make_config(**usual), spec, Spy(spec))]
    resumed = replace(spec, masks={"agent_0": "sometimes"})  # a run records those that show only in training
    past = [Trained(make_config(**usual | other), resumed, Spy(spec))]
    task = task_settings({}, {"env": f"{OTHERS}:Echo", "partners": ["self", "past"]})
    with open_env(env_config(task), 2) as env:
        fill(env.others, task, Sources(own, [past], lambda: 1), np.random.default_rng(0), sample=True)
    assert len(env.others.state()["guests"]) == guests


def test_noisy_draws_a_rate_for_each_episode():
    env, _ = seated(
        one(stubs.Counter), 300, env=f"{STUBS}:Counter", env_args={"length": 100}, partners="noisy"
    )
    rates = 1.5 * (rewards_of(env, 100) != 1).mean(axis=0)  # a third of the random actions are the spy's own
    assert np.quantile(rates, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.08)


@pytest.mark.parametrize(("rule", "reward"), [("sum", 2), ("mean", 1)])
def test_a_stored_opponent_gets_its_own_sides_reward(rule, reward):
    side = one(stubs.Trio, team=("agent_1", "agent_2"))
    env, spy = seated(side, 1, {"team_reward": rule}, env=f"{STUBS}:Trio", team="agent_0", opponents="self")
    rewards_of(env, 3)
    assert [call["last_reward"].tolist() for call in spy.calls] == [[0, 0], [reward] * 2, [reward] * 2]


@pytest.mark.parametrize(
    ("trained", "calls"), [({"team": "player_1"}, 3), ({"team": "player_0"}, 3), ({}, 6)]
)
def test_in_turns_a_policy_is_stepped_as_it_was_in_training(trained, calls):
    env, spy = seated(one(stubs.Turns, **trained), 1, env=f"{STUBS}:Turns", team="player_0", opponents="self")
    rewards_of(env, 3)
    assert len(spy.calls) == calls


def test_a_served_policy_that_learnt_one_seat_at_a_time_steps_only_the_mover():
    spec = one(stubs.Turns, opponents=True).spec
    spy = Spy(spec)
    policy = marl.Policy(Trained(make_config(algo="iql"), spec, spy))
    for player in ("player_0", "player_1", "player_0", "player_1"):
        assert policy.act({player: {"observation": 0, "action_mask": np.ones(3, np.int8)}}) == {player: 1}
    assert [call["memory"][:, 0].tolist() for call in spy.calls] == [[0, 0], [1, 0], [1, 1], [2, 1]]


def test_an_opponent_stacks_frames_as_its_training_did():
    side = one(stubs.Stub, team="agent_1", frame_stack=2)
    env, spy = seated(side, 1, env=f"{STUBS}:Stub", team="agent_0", opponents="self")
    rewards_of(env, 3)
    assert env.spec.obs_size == 2
    assert spy.calls[2]["obs"][0, [1, 3]] == pytest.approx([0.4, 0.2])


def test_a_policy_for_other_spaces_is_refused():
    with pytest.raises(marl.InputError, match=r"opponents: self cannot play.*size is 11.*use `teams`"):
        seated(one(stubs.Unlike, team="speaker"), 1, env=f"{STUBS}:Unlike", team="speaker", opponents="self")


def test_a_rule_gets_the_envs_own_observations_from_workers():
    task = task_settings({}, {"env": f"{STUBS}:Turns", "partners": f"{OTHERS}:copier"})
    rewards = []
    for workers in (0, 2):
        with open_env(env_config(task), 4, workers) as env:
            fill(env.others, task, Sources(), np.random.default_rng(0))
            rewards.append(rewards_of(env, 3))
    assert (rewards[0] == rewards[1]).all() and rewards[0].sum(axis=0).min() >= 3


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({"partners": None}, marks=pytest.mark.slow),
        {"opponents": None, "env": f"{STUBS}:Turns"},
        pytest.param(
            {"opponents": None, "env": f"{STUBS}:Counter", "env_args": {"length": 7}}, marks=pytest.mark.slow
        ),
        pytest.param({"teams": ["agent_0", "agent_1"], "opponents": None}, marks=pytest.mark.slow),
    ],
)
def test_a_run_resumes_exactly_though_its_pools_files_are_gone(tmp_path, settings, linear):
    task = {key: value for key, value in settings.items() if key.startswith("env")}
    other = train(tmp_path / "other", ECHO | task, seed=5, steps=40, checkpoint_every=20)
    pool = ["self", "past", "noisy", "random", other, f"{other.path}@20"]
    pool += [f"{OTHERS}:Wanderer"] * ("Turns" not in task.get("env", ""))
    settings = ECHO | {key: value or pool for key, value in settings.items()} | {"past_every": 20}
    whole = train(tmp_path / "whole", settings)

    def stop(row):
        return row["step"] >= 100

    broken = train(tmp_path / "broken", settings, callbacks=[stop], log_every=20, eval_every=20)
    shutil.rmtree(other.path)
    assert broken.checkpoints[-1] == 100
    assert outcome(resume(broken))[1] == outcome(whole)[1]
    assert outcome(broken)[0] == outcome(whole)[0]
    assert broken.evaluate(4).returns == whole.evaluate(4).returns


def test_past_keeps_the_latest_ten_copies(tmp_path, linear):
    run = train(
        tmp_path, ECHO, partners="past", steps=260, past_every=20, checkpoint_every=20, keep_checkpoints="all"
    )
    held = archive.read_state(checkpoints(run)[0])["runner"]["learning"]["variables"]
    for slot, step in ((0, 200), (3, 260), (4, 80)):
        table = archive.read_weights(run.path / f"checkpoints/step-{step:012d}.npz")["agent/table"]
        assert (held[f"past/networks/{slot}/table"] == table).all()
    assert (held["past/networks/3/table"] != held["past/networks/4/table"]).any()


def test_the_learner_learns_to_suit_its_partner_in_both_seats(tmp_path, linear):
    for rule, action in (("zero", 0), ("two", 2)):
        run = train(tmp_path / rule, LINEAR, env=f"{OTHERS}:Handshake", partners=f"{OTHERS}:{rule}", lr=1e-3)
        assert run.metrics()[-1]["eval_return_mean"] == 5
        seen = dict.fromkeys(stubs.Stub.names, np.full(2, 0.5, np.float32))
        assert marl.load_policy(run).act(seen) == dict.fromkeys(seen, action)
    assert evaluate(run.path, 4, settings={"partners": f"{OTHERS}:zero"}).return_mean == 0
    assert evaluate(run.path, 4, settings={"partners": "self", "team": "agent_1"}).return_mean == 5


def test_the_score_is_against_the_members_that_do_not_change():
    def scored(**keys):
        task = task_settings(keys, {}).for_evaluation()
        return task.partners, task.opponents

    assert scored(partners=["noisy", "a", "past"]) == (["a"], "random")
    assert scored(partners="noisy") == (["self"], "random")
    assert scored(opponents=["Self", "past"]) == ([], ["random"])
    assert scored(opponents="a", eval_opponents="b", eval_partners="c") == (["c"], ["b"])


def test_opponents_that_are_given_later_win_over_those_of_evaluation(tmp_path, linear):
    run = train(tmp_path, ECHO, opponents="self", eval_opponents=f"{OTHERS}:two", steps=20)
    scored = run.evaluate(4)
    assert scored.return_mean == 2 * scored.length_mean
    assert evaluate(run.path, 4, settings={"opponents": f"{OTHERS}:zero"}).return_mean == 0


def test_a_clone_never_sees_the_partners_of_evaluation(tmp_path):
    keys = {"algo": "ippo", "env": f"{OTHERS}:Handshake", "steps": 40, "from_baseline": "clone"}
    pools = {"baseline": f"{OTHERS}:two", "partners": f"{OTHERS}:two", "eval_partners": f"{OTHERS}:zero"}
    returns = []

    def first_episodes(*arguments, **named):
        returns.append(collect(*arguments, **named).return_mean)
        raise marl.InputError("enough")

    with pytest.MonkeyPatch.context() as patch, pytest.raises(marl.InputError, match="enough"):
        patch.setattr("marl.api.cloning.collect", first_episodes)
        train(tmp_path / "run", keys | pools)
    assert returns == [5]


def test_a_report_takes_evaluations_pools_for_the_task_and_trainings_for_the_method():
    run = {"algo": "ippo", "env": "kitchen", "opponents": "random", "eval_partners": ["a", "b"]}
    plain, noisy = from_config(run), from_config(run | {"partners": ["noisy"]})
    assert task_of(plain) == task_of(noisy) == {"eval_env": "kitchen", "partners.0": "a", "partners.1": "b"}
    assert label_keys([plain, noisy]) == ["training_partners"]
    assert task_of(from_config(run | {"eval_partners": [], "partners": ["noisy"]})) == {"eval_env": "kitchen"}


def test_the_copy_of_a_released_run_has_its_settings_and_weights(tmp_path):
    released = RunFolder(ROOT / "tests/fixtures/runs/second-release/coma")
    run = RunFolder(tmp_path)
    run.create(released.config(), released.spec())
    keep_policies(run, {"old": (released.path, "final")})
    copy = RunFolder(kept_policies(run)["old"])
    assert (copy.config(), copy.spec()) == (released.config(), released.spec())
    np.testing.assert_equal(copy.weights()[0], released.weights()[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"partners": ["self", "slef"]}, "partners: There is no policy 'slef'. Did you mean 'self'"),
        ({"partners": "self", "eval_partners": "past"}, "RUN@STEP"),
        ({"eval_opponents": "random"}, "eval_opponents would be ignored"),
        ({"past_every": 5, "partners": "self"}, "past_every would be ignored"),
        ({"teams": ["agent_0"]}, "at least two"),
        ({"teams": ["agent_0", "agent_0"]}, "'agent_0' is on 2 sides"),
        ({"teams": ["agent_0", "agent_1"], "env": f"{STUBS}:Trio"}, "'agent_2' is on 0 sides"),
        ({"teams": ["agent_0", "agent_1"], "team": "agent_0"}, "teams and team"),
    ],
)
def test_a_bad_pool_is_refused_and_leaves_nothing(tmp_path, linear, settings, message):
    with pytest.raises(marl.InputError, match=message):
        train(tmp_path / "run", ECHO | settings)
    assert not (tmp_path / "run").exists()


def test_actors_seat_the_pool_and_are_sent_the_past(tmp_path, linear):
    keys = {"algo": "linear", "env": f"{OTHERS}:Echo", "steps": 200, "num_envs": 4, "rollout_steps": 5}
    runner, pool = make_remote(
        tmp_path, **keys, batch_size=4, opponents=["past", f"{OTHERS}:two"], past_every=40
    )
    finish(runner, 200)
    assert (runner.latest["alive"][:, 0].sum(axis=1) == 1).all()
    sent = pool.actors[0].variables
    assert sent["past/taken"].numpy() >= 4
    assert (
        (sent["past/networks/2/table"] == runner.learning.past.variables["past/networks/2/table"])
        .numpy()
        .all()
    )


def test_gradient_workers_are_sent_the_past_too(tmp_path):
    keys = {"algo": "a3c", "env": f"{OTHERS}:Echo", "steps": 40, "core": "none", "actors": 1}
    runner, pool = make_remote(tmp_path, **keys, opponents="past", past_every=20)
    past = runner.learning.past.variables
    assert past.keys() <= pool.actors[0].variables.keys() and past.keys() <= runner._sent.keys()


def test_each_of_the_teams_learns_and_the_policy_plays_them_all(tmp_path, linear, capsys):
    run = train(tmp_path / "run", LINEAR, env=f"{STUBS}:Unlike", teams=["speaker", "listener"], lr=3e-4)
    last = run.metrics()[-1]
    assert last["eval_speaker_return_mean"] == last["eval_listener_return_mean"] == 5
    assert any("listener/loss" in row for row in run.metrics())
    print_outcome(run)
    assert "return of the side listener: 5" in capsys.readouterr().out
    policy = marl.load_policy(run)
    seen, infos = stubs.Unlike().reset()
    assert policy.act(seen, infos) == {"speaker_0": 2, "listener_0": 4}
    assert policy.act({"listener_0": seen["listener_0"]}) == {"listener_0": 4}
    assert marl.load_policy(run, checkpoint="best").act(tuple(seen.values())) == (2, 4)

    rival = {"env": f"{STUBS}:PaidByRival", "opponents": "self"}
    assert evaluate(run.path, 2, settings=rival).return_mean == 5
    assert evaluate(run.path, 2, settings={"team": "listener"}).return_mean == 5
    with pytest.raises(marl.InputError, match="--team speaker or listener"):
        run.export(tmp_path / "both.npz")
    assert archive.read_weights(run.export(tmp_path / "one.npz", team="listener"))["agent/table"].shape == (
        12,
        5,
    )


@pytest.mark.slow
def test_recurrent_networks_and_an_export_resume_exactly_in_workers(tmp_path):
    keys = ECHO | {"algo": "qmix", "lr": 1e-2, "last_reward": True, "last_action": True, "steps": 120}
    export = train(tmp_path / "other", keys, steps=20).export(tmp_path / "other.onnx")
    keys |= {"partners": [export, "noisy"], "log_every": 20, "workers": 2}
    whole = train(tmp_path / "whole", keys)
    broken = train(tmp_path / "broken", keys, callbacks=[lambda row: row["step"] >= 60], eval_every=20)
    export.unlink()
    assert outcome(resume(broken)) == outcome(whole)


@pytest.mark.slow
def test_self_follows_the_learner_into_a_larger_team(tmp_path):
    keys = {"algo": "ippo", "env": "tests.envs.test_padding:Clinic", "env_args": {"medics": 3, "guards": 0}}
    keys |= {"network": "attention", "core": "none", "hidden_size": 16, "lr": 0.02, "workers": 0}
    keys |= {"steps": 2000, "num_envs": 4, "rollout_steps": 25, "eval_every": 0, "eval_episodes": 6}
    rows = train(tmp_path, keys, team="medic_0", partners="self", log_every=200).metrics()
    assert rows[-1]["eval_return_mean"] == 9  # of which the two partners earn 6
    assert [row["return_mean"] for row in rows if "return_mean" in row][-1] > 7


@pytest.mark.slow
def test_a_correction_of_a_rule_plays_as_a_partner(tmp_path):
    keys = {"algo": "ippo", "env": f"{OTHERS}:Handshake", "core": "none", "steps": 40, "lr": 0.0}
    run = train(tmp_path / "run", keys, baseline=f"{OTHERS}:two", partners="self")
    assert run.metrics()[-1]["eval_return_mean"] == 5
    assert marl.cross_play([run, f"{OTHERS}:two", f"{OTHERS}:zero"], episodes=2).returns[0] == [5, 5, 0]
