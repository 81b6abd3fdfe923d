import numpy as np
import pytest
from scipy import stats

from marl.evaluation.summary import summarised
from marl.evaluation.verdict import check_limit, combined, mean_interval, paired_gain, share_interval
from marl_envs.limits import Limit


def test_without_a_long_tail_the_interval_is_students():
    values = np.linspace(-1, 3, 200)
    assert mean_interval(values) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_a_long_tail_widens_its_own_side_as_the_bayesian_bootstrap_does():
    values = np.array([0.0] * 97 + [5, 10, 30])
    low, high = mean_interval(values)
    with_unseen = np.append(values, 2 * 30 - values.mean())
    drawn = np.random.default_rng(0).dirichlet(np.ones(101), 20_000) @ with_unseen
    assert high == pytest.approx(np.quantile(drawn, 0.95), rel=0.02)
    assert low == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval().low)


@pytest.mark.parametrize("count", [0, 3, 40])
def test_a_shares_interval_is_exact(count):
    assert share_interval(count, 40) == pytest.approx(stats.binomtest(count, 40).proportion_ci())


def test_pairing_cancels_the_luck_of_episodes():
    luck = np.random.default_rng(0).normal(0, 100, 40)
    gain = paired_gain(luck + np.tile([1, 2], 20), luck)
    assert (gain.mean, gain.better, gain.worse, gain.verdict) == (pytest.approx(1.5), 40, 0, "pass")
    assert paired_gain(luck, luck + np.tile([1, 2], 20)).verdict == "fail"
    assert paired_gain(luck, luck).verdict == "pass"
    assert paired_gain(luck + np.tile([1, -1], 20), luck).verdict == "undecided"


def test_few_episodes_can_fail_but_not_pass():
    assert paired_gain([5, 6, 5], [0, 0, 0]).verdict == paired_gain([0], [5]).verdict == "undecided"
    assert check_limit([0] * 29, 1).verdict == "undecided"
    assert check_limit([9, 8, 9], 1).verdict == "fail"


def test_a_limit_that_is_met_may_not_be_shown_to_hold():
    check = check_limit([0] * 48 + [20, 20], 1)
    assert (check.mean, check.worst, check.share_over, check.met) == (0.8, 20, 0.04, True)
    assert check.verdict == "undecided"
    assert check_limit([0.1] * 30, 0.1).verdict == check_limit([0] * 30, 0).verdict == "pass"


def test_rounding_decides_nothing_and_a_limit_of_0_is_broken_by_one_episode():
    assert check_limit([0.1 + 0.1 + 0.1] * 30, 0.3).verdict == "pass"
    assert paired_gain([0.3] * 30, [0.1 + 0.1 + 0.1] * 30).verdict == "pass"
    assert check_limit([0] * 299 + [1], 0).verdict == "fail"


@pytest.mark.parametrize("share", [None, 0.05])
@pytest.mark.parametrize(("step", "verdict"), [(0.1, "pass"), (0.10001, "fail")])
def test_float32_costs_that_add_up_to_the_limit_keep_it(share, step, verdict):
    metrics = [{"cost": 10 * float(np.float32(step))}] * 80
    scores = summarised(np.zeros(80), np.ones(80), metrics, limits={"cost": Limit(1, share)})
    assert check_limit(scores.sums["cost"], 1, share).verdict == verdict
    assert (scores.meets_limits, scores.costs["cost"]["share_over"]) == (verdict == "pass", verdict == "fail")


def test_a_limit_on_the_share():
    assert [check_limit([0] * n, 1, 0.05).verdict for n in (71, 72)] == ["undecided", "pass"]
    assert check_limit([0] * 80 + [2] * 20, 1, 0.05).verdict == "fail"
    assert [check_limit([0] * 99 + [x], 1, 0).verdict for x in (1, 2)] == ["pass", "fail"]


def test_rare_large_costs_just_over_the_limit_seldom_pass():
    rng = np.random.default_rng(1)
    costs = rng.exponential(20.02, (500, 300)) * (rng.random((500, 300)) < 0.05)
    assert np.mean([check_limit(row, 1).verdict == "pass" for row in costs]) <= 0.05
    assert np.mean([paired_gain(1 - row, 0 * row).verdict == "pass" for row in costs]) <= 0.05


def test_verdicts_combine():
    assert combined(["pass", "undecided", "fail"]) == "fail"
    assert combined(["pass", "undecided"]) == "undecided"
    assert combined(["pass"]) == "pass"
