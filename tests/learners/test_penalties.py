"""Costs, durations and a rule's advice as a learner sees them, against hand-worked numbers."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from marl.config.sections import Scaling
from marl.learners.penalties import Penalised
from marl.learners.rewards import Rewards
from marl.networks import PolicyHead, QHead, SquashedHead
from marl_envs import TeamSpec
from tests.learners.test_rewards import episodes
from tests.support import PAIR, loss_inputs, make_config, make_learner, make_updater, random_batch


def test_a_cost_is_standardised_and_taken_off_at_its_multiplier():
    rewards = Penalised(make_config(algo="ppo", limits={"cost": 1}))
    batch = episodes([10, 30], [30, 10]) | {"charge/cost": tf.constant([[[0.0], [0.2]], [[0.0], [0.2]]])}
    rewards.observe(batch)
    rewards.multipliers.assign([3.0])
    wanted = np.array([[-1 + 3, 1 - 3], [1 + 3, -1 - 3]]) / np.sqrt(10)
    assert rewards.rewards(batch).numpy()[..., 0] == pytest.approx(wanted, rel=1e-5)


def test_a_step_is_discounted_by_its_duration_and_standardising_keeps_the_order_of_policies():
    rewards = Rewards(Scaling(standardise=True), 0.9, clock=("info/dt", 2.0))
    paid = np.array([[1, 1, 1], [3, 3, 3], [3, 1, 2]])
    minutes = np.array([[1, 0, 2], [10, 10, 4], [4, 1, 1]], np.float32)
    batch = episodes(*paid) | {"info/dt": tf.constant(np.stack([minutes, 0 * minutes], -1))}
    rewards.observe(batch)
    discounts = rewards.discounts(batch).numpy()[..., 0]
    assert discounts == pytest.approx(0.9 ** (minutes / 2) * [1, 1, 0])
    reached = np.cumprod(np.insert(discounts[:, :-1], 0, 1, axis=1), axis=1)
    raw, learnt = ((reached * x).sum(1) for x in (paid, rewards.rewards(batch).numpy()[..., 0]))
    assert np.corrcoef(raw, learnt)[0, 1] == pytest.approx(1, abs=1e-6)


SPEC = TeamSpec(agents=("a",), obs_size=1, action_sizes=(4, 2), control_sizes=(1,), advised=True)
ADVICE = tf.constant([[0, 1, 0, 0, 0, 1, -0.3]])
INPUTS = {"advice": ADVICE, "legal": tf.ones([1, 6], bool), "agent": tf.zeros([1], tf.int32)}


@pytest.mark.parametrize(
    "head", [PolicyHead(SPEC, "all", 0.5), PolicyHead(SPEC, "all", 0.5, True), SquashedHead(SPEC)]
)
def test_outputs_of_zero_act_as_the_rule_and_explore_its_neighbours(head):
    scores = head.scores(tf.zeros([1, head.outputs]), INPUTS)
    greedy = head.greedy(scores, INPUTS)
    assert greedy["actions"].numpy().tolist() == [[1, 1]] and float(
        greedy["controls"][0, 0]
    ) == pytest.approx(-0.3)
    others = 0.2 * np.array([1, 1, 1 / 4]) / 2.25
    assert np.exp(scores[0, :6]) == pytest.approx([others[0], 0.8, *others[1:], 0.2, 0.8])


def test_a_nudge_moves_the_choice_next_to_the_rules():
    head = PolicyHead(SPEC, "all", 0.5)
    one_more = 5 * tf.one_hot([7 + 3], head.outputs)  # the offsets −2 to 2 follow six logits and a control
    assert head.greedy(head.scores(one_more, INPUTS), INPUTS)["actions"].numpy().tolist() == [[2, 1]]


def test_a_q_learner_leaves_the_rule_for_a_lead_that_falls_over_the_run():
    head = QHead(TeamSpec(agents=("a",), action_sizes=(2,), advised=True))
    values, advice = tf.constant([[1.0, 0.0]]), tf.constant([[0.0, 1.0]])
    choices = [
        int(tf.argmax(head.favouring_rule(values, advice, tf.constant(x))[0])) for x in (0.0, 0.1, 0.9)
    ]
    assert choices == [1, 1, 0]


@pytest.mark.parametrize("algo", ["happo", "hasac"])
def test_actors_that_take_turns_train_a_correction(algo):
    updater = make_updater(replace(PAIR, advised=True), algo=algo)
    batch = random_batch(updater.learner, [4, 3, 4, 2])
    batch["advice"][..., 1] = 1
    metrics, _ = updater.update(batch, [0.01], 0.5)
    assert np.isfinite(list(metrics.values())).all()


@pytest.mark.parametrize(
    ("algo", "waiting", "credit"),
    [
        ("ippo", [0], [1, 0.25]),
        ("iql", [0], [1, 0.25]),
        ("vdn", [0], [0.25]),  # the team has a decision while one agent has
        ("vdn", [0, 1], [1]),
        ("pqn", [0, 1], [1]),
    ],
)
def test_a_reward_that_comes_while_an_agent_waits_reaches_its_last_decision_in_full(algo, waiting, credit):
    decay = {"gae_lambda" if algo == "ippo" else "td_lambda": 0.5}
    learner = make_learner(algo=algo, gamma=0.9, reward={"standardise": False}, **decay)
    batch = random_batch(learner, [3])
    batch["acting"][:, 1:3, waiting] = False
    before = learner.target(loss_inputs(batch))
    batch["reward"][0, 2] += 1
    gain = learner.target(loss_inputs(batch)) - before
    assert gain[0, 0].numpy() == pytest.approx(0.9**2 * np.array(credit), abs=1e-5)
