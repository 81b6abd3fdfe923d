"""Training within limits, against a baseline, and by elapsed time."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import typer
from PIL import Image

import marl
from marl.cli.outcome import print_outcome, verdict_lines
from marl.config.metric import EXCESS, Metric
from marl.evaluation.scoring import evaluate
from marl.evaluation.summary import summarised
from marl.store.folder import RunFolder
from marl.training import final, planning
from marl.training.conclusion import conclude
from marl.training.multipliers import Multiplier
from marl.training.scorer import Scorer
from marl_envs.limits import Limit
from tests.runners.ray.support import finish, make_remote
from tests.runs import LINEAR, at_steps, checkpoints, outcome, resume, train
from tests.support import make_config, make_learner, make_runner
from tests.training import plants
from tests.training.plants import HERE
from tests.training.test_final import curve

QUICK = {"hidden_size": 16, "workers": 0, "batch_splits": 1, "eval_episodes": 2, "isolate_envs": False}
LOADS = {"env": f"{HERE}:Loads", "baseline": f"{HERE}:early", "limits.cost": 2.4}
THROTTLE = {"env": f"{HERE}:Throttle", "baseline": f"{HERE}:gentle", "limits": {"wear": 4, "noise": 9}}


@pytest.fixture(scope="module")
def corrected(tmp_path_factory):
    settings = {"algo": "ippo", "steps": 4000, "lr": 0.01, "num_envs": 10, "rollout_steps": 8}
    return train(tmp_path_factory.mktemp("loads") / "run", QUICK | LOADS | settings)


def test_a_correction_starts_as_its_rule_and_ends_at_the_constrained_optimum(corrected, capsys):
    first = corrected.metrics()[0]
    assert (first["eval_return_mean"], first["baseline_return_mean"], first["eval_gain"]) == (6, 6, 0)
    result = corrected.evaluate(3)
    assert (result.return_mean, result.costs["cost"]["mean"], result.meets_limits) == (14, 2, True)
    assert corrected.verdict.met and corrected.verdict.against["interval"] == [8, 8]
    print_outcome(corrected)
    closing = capsys.readouterr().out
    assert "better than the baseline by 8" in closing and "meets the limit: at most 2.4" in closing
    assert Image.open(corrected.path / "curve.png").height > 800  # a second panel, for the cost


def test_it_resumes_exactly(corrected, tmp_path):
    copy = shutil.copytree(corrected.path, tmp_path / "copy")
    for newest in checkpoints(copy)[:2]:
        newest.unlink()
    record = json.loads((copy / "run.json").read_text())
    (copy / "run.json").write_text(json.dumps(record | {"status": "running"}))
    assert outcome(resume(copy)) == outcome(corrected)
    assert marl.Run(copy).verdict == corrected.verdict


def served(policy):
    env = plants.Loads()
    seen, _ = env.reset(seed=0)
    taken = []
    while env.agents:
        actions = policy.act(seen)
        taken.append(actions["agent_0"])
        seen, *_ = env.step(actions)
    return taken


def test_a_correction_is_served_with_its_rule_or_says_that_it_needs_it(corrected, tmp_path):
    assert served(marl.load_policy(corrected)) == [0, 0, 1, 1]
    export = corrected.export(tmp_path / "policy.onnx")
    assert served(marl.load_policy(export, baseline=plants.early)) == [0, 0, 1, 1]
    assert served(marl.load_policy(export, fallback=plants.early)) == [0, 0, 1, 1]
    with pytest.raises(marl.InputError, match=r"corrects the rule \S+:early"):
        marl.load_policy(export, fallback=plants.gentle)
    with pytest.raises(marl.InputError, match="--set baseline"):
        evaluate(export, 1, settings={"env": LOADS["env"]})
    assert evaluate(export, 1, settings=LOADS).return_mean == 14


def test_a_report_shows_the_gain_and_the_cost_against_its_limit(corrected):
    report = marl.report(corrected)
    *_, baseline, _, gain = report.tables["gains"].rows[0]
    assert (baseline, gain.value) == (6, corrected.metrics()[-1]["eval_gain"])
    assert report.tables["limits"].rows[0][2:4] == ["cost", "at most 2.4"]
    assert [text.get_text() for text in report.figures["limit-1"].axes[0].texts] == ["limit 2.4"]


def test_time_changes_the_best_action(tmp_path):
    settings = QUICK | {"algo": "ppo", "env": plants.Jobs, "steps": 1500, "lr": 0.01, "gamma": 0.9}
    assert (
        train(tmp_path / "minutes", settings, elapsed="dt").evaluate(1, checkpoint="last").return_mean == 40
    )
    assert 3 < RunFolder(tmp_path / "minutes").config().typical_elapsed < 8
    assert train(tmp_path / "steps", settings).evaluate(1, checkpoint="last").return_mean == 12


@pytest.mark.usefixtures("linear")
def test_a_run_that_never_meets_its_limit_says_so_and_exits_with_1(tmp_path, capsys):
    run = train(tmp_path, LINEAR, env=plants.Loads, limits={"cost": -1})
    with pytest.raises(typer.Exit) as ending:
        print_outcome(run)
    assert ending.value.exit_code == 1 and final.BROKEN in capsys.readouterr().out


@pytest.mark.usefixtures("linear")
def test_best_and_final_meet_the_limit_though_later_policies_earn_more(tmp_path):
    """`linear` learns from the bare reward, so it ends by taking every load."""
    with at_steps({390: lambda _: shutil.copytree(tmp_path / "run", tmp_path / "killed")}):
        run = train(tmp_path / "run", LINEAR, env=plants.Loads, limits={"cost": 3.5})
    assert "the untrained network" in marl.Run(tmp_path / "killed").verdict.warnings[0]
    assert run.evaluate(1, checkpoint="last").costs["cost"]["mean"] == 4
    assert run.evaluate(1).meets_limits and run.evaluate(1, checkpoint="best").meets_limits
    assert 400 in run.verdict.over_limits
    assert not run.verdict.met and "the untrained network" in run.verdict.warnings[0]


@pytest.mark.parametrize(
    ("costs", "delivered"),
    [
        ({3: [1, 3], 2: [0, 0], 1: [0, 0]}, None),  # the last is safe
        ({3: [5, 7], 2: [0, 7.9], 1: [1, 3]}, 1),  # the last is over, and the next best may be
        ({3: [0, 7.9], 2: [0, 7.8], 1: [5, 7]}, 2),  # none is safe
        ({3: [5, 7], 2: [5, 7], 1: [5, 7]}, 0),  # only the start is left
    ],
)
def test_the_final_policy_is_the_best_that_is_safely_within_the_limits(costs, delivered):
    choice = concluded(costs, range(4), init_from="a/run")
    assert (choice.step, choice.met) == (delivered, True)


def concluded(costs, returns, limit=4, **settings):
    """Conclude a run whose checkpoints 0 to 3 have these costs, in turn, and these returns."""
    config = make_config(algo="ippo", limits={"cost": limit}, **settings)

    def play(step, env, seeds):
        metrics = [{"cost": cost} for cost in 15 * costs.get(step, [0, 0])]
        return summarised(np.full(30, step), np.ones(30), metrics, limits=config.limits)

    rows = [row | {EXCESS: 0, "eval_length_mean": 1} for row in curve(returns)]
    scorer = SimpleNamespace(checkpoint=play, row=lambda result, _: rows[int(result.return_mean)])
    return conclude(config, SimpleNamespace(checkpoint_files=lambda: range(4)), rows, scorer, None)


def test_an_untrained_network_that_beats_the_safe_checkpoints_is_delivered_with_a_warning():
    choice = concluded({3: [5, 7]}, [5, 1, 2, 9])
    assert choice.step == 0 and "the untrained network" in choice.warnings[0]


@pytest.mark.parametrize("limit", [4, -4])
def test_the_closing_lines_say_when_a_limit_is_met_too_narrowly_to_be_sure(limit):
    choice = concluded({step: [limit - 4, limit + 3.9] for step in range(4)}, range(4), limit)
    assert "too few to be sure" in verdict_lines(choice, {}, "run")[0]


@pytest.mark.usefixtures("linear")
def test_a_run_whose_fresh_episodes_fail_does_not_claim_to_meet_its_limits(tmp_path, monkeypatch):
    def fail(*_):
        raise marl.EnvError("The pump broke.")

    monkeypatch.setattr(Scorer, "checkpoint", fail)
    verdict = train(tmp_path, LINEAR, env=plants.Loads, limits={"cost": 9}, steps=100).verdict
    assert not verdict.met and "could not be checked on fresh episodes. The pump" in verdict.warnings[0]


def test_a_rule_is_scored_in_one_copy_of_an_env_whose_copies_disturb_each_other(tmp_path):
    settings = {"baseline": f"{HERE}:early", "from_baseline": "correction", "isolate_envs": True}
    config = make_config(algo="ippo", env="tests.envs.stubs:OneLicence", **settings)
    learning = SimpleNamespace(network=make_learner(algo="ippo").networks["agent"])
    scorer = Scorer(config, RunFolder(tmp_path), learning, lambda: None)
    assert scorer.baseline(np.arange(3)).returns == (10, 10, 10)


@pytest.mark.usefixtures("linear")
def test_a_run_goes_on_without_the_run_that_is_its_baseline(tmp_path):
    old = train(tmp_path / "old", LINEAR, steps=20)
    run = train(tmp_path / "run", LINEAR, steps=20, baseline=old.path, eval_episodes=2)
    shutil.rmtree(old.path)
    before = run.metrics()[-1]
    after = resume(run, steps=40).metrics()[-1]
    assert after["step"] > before["step"] and run.verdict.against
    assert after["baseline_return_mean"] == before["baseline_return_mean"]


@pytest.mark.usefixtures("linear")
def test_a_cost_that_nothing_limits_is_pointed_out_and_a_worse_run_is_told_what_to_try(tmp_path, capsys):
    settings = {"env": plants.Loads, "baseline": lambda observation: 1, "from_baseline": "no", "lr": 0.0}
    print_outcome(train(tmp_path, LINEAR | settings))
    closing = capsys.readouterr().out
    assert "--limit cost=X" in closing and "WORSE than the baseline" in closing and "To try: more" in closing


def test_evaluations_within_the_limits_rank_first():
    rows = [row | {EXCESS: over} for row, over in zip(curve([1, 9, 2, 7]), [0, 0.5, 0, 0.1], strict=True)]
    assert [row["step"] for row in final.ranked(rows, Metric())] == [2, 0, 3, 1]
    assert not final.has_fallen(rows, Metric())


@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
def test_a_multiplier_follows_hand_worked_numbers_in_any_units(unit):
    multiplier = Multiplier()
    multiplier.update(Limit(10 * unit), np.array([6, 14]) * unit, charged=1)  # spread 4, target 9, error 1/4
    assert np.log(multiplier.value) == pytest.approx((0.25 + 0.5) / 4)
    multiplier.update(Limit(10 * unit), [0, 0], charged=1)  # training has met no cost since
    assert multiplier.integral == pytest.approx(0.25 / 4)
    multiplier.update(Limit(10 * unit), [0, 0], charged=2)
    assert multiplier.integral < 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"limits.cots": 1}, "'cots' was never in .* Did you mean 'cost'"),
        ({"elapsed": "dt"}, "elapsed: 'dt' was never in"),
        ({"from_baseline": "clone"}, "there is no baseline"),
        ({"baseline": "random", "from_baseline": "clone"}, "nothing to start from"),
        ({"baseline": f"{HERE}:early", "from_baseline": "clone", "algo": "qmix"}, "qmix has no such start"),
        ({"baseline": f"{HERE}:late"}, "no rule named 'late'"),
        ({"limits.cost": 1, "reward.standardise": False}, "standard units"),
        ({"elapsed": "cost", "algo": "muzero"}, "ignored by muzero"),
    ],
)
def test_what_cannot_work_is_refused_before_training(settings, cause):
    with pytest.raises(marl.InputError, match=cause):
        planning.plan(make_config(**{"algo": "ippo", "env": plants.Loads} | settings))


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ippo", "a3c"])
def test_actors_on_ray_send_advice_and_charges(algo, tmp_path):
    runner, _ = make_remote(tmp_path, algo=algo, steps=200, num_envs=2, rollout_steps=4, **LOADS)
    finish(runner, 200)
    assert runner.learning.updater.learner.reward_scaling.costs[0].total() > 50


def test_a_worker_that_sends_gradients_prices_costs_at_the_drivers_multiplier(tmp_path):
    settings = {"steps": 200, "actors": 1, "num_envs": 2, "rollout_steps": 4, "core": "none", "eager": True}
    runner, pool = make_remote(tmp_path, algo="a3c", **settings | LOADS)
    runner.learning.updater.learner.reward_scaling.multipliers.assign([7.0])
    finish(runner, 16)
    assert pool.actors[0]._learning.updater.learner.reward_scaling.multipliers.numpy().tolist() == [7]


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "vdn"},
        {
            "algo": "iql",
            "from_baseline": "no",
            "env_args": {"euro": 1e4, "unit": 1e-3},
            "limits.cost": 2.4e-3,
        },
        {"algo": "mappo", "from_baseline": "clone", "lr": 0.01, "workers": 2},
    ],
    ids=lambda settings: settings["algo"],
)
def test_other_methods_and_starts_find_the_constrained_optimum(settings, tmp_path):
    run = train(tmp_path, QUICK | LOADS | {"steps": 8000, "core": "none"} | settings)
    assert run.verdict.met and run.evaluate(1).return_mean == 14 * settings.get("env_args", {}).get("euro", 1)
    assert run.metrics()[0]["eval_gain"] == 0 or settings["algo"] == "iql"


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ippo", "masac"])
def test_continuous_actions_come_near_the_tighter_of_two_limits(algo, tmp_path):
    run = train(tmp_path, QUICK | THROTTLE, algo=algo, steps=10_000)
    assert run.metrics()[0]["eval_gain"] == pytest.approx(0, abs=1e-4)
    assert run.verdict.met and 7 < run.evaluate(1).return_mean <= 8


@pytest.mark.slow
def test_a_limit_on_a_share_is_no_limit_on_the_mean(tmp_path):
    limit = {"cost": {"above": 5, "share": 0.05}}
    run = train(
        tmp_path, QUICK | {"eval_episodes": 32}, algo="ppo", env=plants.Gamble, steps=8000, limits=limit
    )
    assert run.evaluate(20, checkpoint="last").costs["cost"]["mean"] == 4


def test_staggered_envs_reach_all_stages_of_an_episode_in_one_round(tmp_path):
    settings = {"env": plants.Loads, "num_envs": 4, "rollout_steps": 1, "stagger_steps": 4, "steps": 100}
    runner = make_runner(tmp_path, algo="ippo", **settings)
    for _ in range(5):
        runner._collect()
    assert sorted(runner.latest["start_step"]) == [0, 1, 2, 3]


def test_a_multiplier_rises_under_a_share_that_single_episodes_show_only_now_and_then():
    multiplier = Multiplier()
    for trial in range(40):  # a tenth are bad, which is twice the limit
        multiplier.update(Limit(1, 0.05), [2.0 * (trial % 10 == 0)], charged=trial)
    assert multiplier.integral > 3


def test_under_a_share_the_multiplier_falls_where_a_quarter_of_that_share_is_bad():
    multiplier = Multiplier()
    for trial in range(100):  # one episode in 80
        multiplier.update(Limit(1, 0.05), [2.0 * (trial % 10 == 0), *[0.0] * 7], charged=trial + 1)
    assert multiplier.integral < -1


@pytest.mark.slow
def test_a_correction_can_be_the_baseline_of_a_run_that_clones_it(corrected, tmp_path):
    run = train(tmp_path, QUICK | LOADS, algo="ippo", baseline=corrected, steps=400)
    assert RunFolder(run).config().from_baseline == "clone"
    assert (run.metrics()[0]["baseline_return_mean"], run.metrics()[0]["eval_gain"]) == (14, 0)
