import itertools

import numpy as np
import tensorflow as tf
from scipy import stats

from marl.ops.choices import FlatActions, best_legal, dueling
from marl.ops.distributions import ActionDistribution


def test_the_best_legal_action_wins_however_low_it_scores():
    scores = tf.constant([[100.0, -1e10, -1e10], [5.0, 1.0, 7.0]])
    assert best_legal(scores, [[False, True, True], [True, True, False]]).numpy().tolist() == [1, 0]


def test_dueling_centres_on_legal_actions_only():
    q = dueling(tf.constant([[1.0, 3.0, 50.0, 10.0]]), tf.constant([[True, True, False]]))
    assert q.numpy()[0, :2].tolist() == [9, 11]


def test_flat_actions_number_every_combination_and_join_the_masks():
    flat = FlatActions([3, 2, 2])
    combinations = np.array(list(itertools.product(range(3), range(2), range(2))), np.int32)
    assert flat.index(tf.constant(combinations)).numpy().tolist() == list(range(12))
    np.testing.assert_array_equal(flat.branches(tf.range(12)), combinations)
    legal = flat.legal(tf.constant([[True, False, True, True, True, False, True]])).numpy()[0]
    np.testing.assert_array_equal(legal, (combinations[:, 0] != 1) & (combinations[:, 2] == 1))


def test_a_mixed_distribution_matches_scipy():
    logits, means, stds = np.log([1, 9, 3, 1, 4]), [0.5, 7.0], [2.0, 3.0]
    scores = tf.constant([[*logits, *means, *np.log(stds)]], tf.float32)
    legal = tf.constant([[True, False, True, True, True]])
    policy = ActionDistribution(scores, [3, 2], legal, np.float32([1, 0]))
    taken = {"actions": tf.constant([[2, 0]]), "controls": tf.constant([[1.5, 0.0]])}
    normal = stats.norm(0.5, 2.0)
    log_prob, own_entropy = policy.log_prob_and_entropy(taken)
    np.testing.assert_allclose(log_prob, np.log(0.75 * 0.2) + normal.logpdf(1.5), rtol=1e-5)
    entropy = stats.entropy([0.25, 0.75]) + stats.entropy([0.2, 0.8]) + normal.entropy()
    np.testing.assert_allclose(own_entropy, entropy, rtol=1e-5)
    assert {key: value.numpy().tolist() for key, value in policy.mode().items()} == {
        "actions": [[2, 1]],
        "controls": [[0.5, 0]],
    }
