from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy import stats

from marl import RunError
from marl.agents import ActorSpec
from marl.agents.agent import TeamAgent
from marl.agents.exploration import Explorer
from marl.agents.model import ExploreCopy, NetworkModel
from marl.agents.scored import EpsilonGreedy, Sampling
from marl.config.sections import Epsilon, Exploration
from marl.runners.system import build_network
from marl_envs import TeamSpec
from marl_envs.codec.native import spec_from_spaces
from marl_envs.spec import allocate
from tests.support import PAIR, make_config

NAMED = spec_from_spaces(
    {"a": spaces.Discrete(2)},
    {
        "a": spaces.Dict(
            door=spaces.Discrete(2), gear=spaces.Discrete(2), left=spaces.Box(0, 1), right=spaces.Box(0, 1)
        )
    },
)

CONFIG = make_config(algo="iql")


def actor(kind, spec, scores, epsilon=0.0, **settings):
    """An exploring actor whose model gives `scores [E, N, P]`, and the best legal one as its action."""

    def call(function, inputs):
        flat = scores.reshape(-1, scores.shape[-1])
        best = np.where(inputs["legal"], flat[:, : inputs["legal"].shape[1]], -np.inf).argmax(-1)
        return {"scores": flat, "actions": best}

    model = SimpleNamespace(
        layouts={"step": {"legal": ((sum(spec.action_sizes),), bool)}}, call=call, facts=dict
    )
    schedule, rng = Epsilon(shape="constant", start=epsilon), np.random.default_rng(0)
    return kind(
        ActorSpec(
            spec, model, CONFIG, Explorer(spec, schedule, Exploration(**settings), len(scores), 10**9, rng)
        )
    )


def select(actor, legal):
    inputs = {"legal": legal, "acting": legal.any(axis=-1), "last_reward": np.zeros(len(legal))}
    return actor.select(np.arange(len(legal)), inputs, 0)


@pytest.mark.parametrize("kind", [EpsilonGreedy, Sampling])
@pytest.mark.parametrize("epsilon", [0, 1])
def test_a_million_draws_are_all_legal_and_cover_what_is(kind, epsilon):
    rows, rng = 500_000, np.random.default_rng(1)
    legal = rng.random((rows, 2, 3)) < 0.4
    legal[..., 2] |= ~legal.any(-1)
    scores = np.where(legal, -1e10, 5).astype(np.float32)
    actions = select(actor(kind, PAIR, scores, epsilon), legal)["actions"]
    assert np.take_along_axis(legal, actions, -1).all()
    if epsilon or kind is Sampling:
        np.testing.assert_allclose(
            np.bincount(actions[legal.all(-1)][:, 0]) / legal.all(-1).sum(), 1 / 3, atol=0.01
        )


def test_a_sampler_draws_from_the_policy_mixed_with_epsilon_and_reports_that_probability():
    rows = 50_000
    scores = np.broadcast_to(np.log(np.float32([1, 3, 50])), (rows, 2, 3))
    legal = np.broadcast_to([True, True, False], (rows, 2, 3))
    chosen = select(actor(Sampling, PAIR, scores, 0.2), legal)
    assert chosen["actions"].mean() == pytest.approx(0.8 * 0.75 + 0.1, abs=0.005)
    np.testing.assert_allclose(
        np.exp(chosen["log_prob"]), np.where(chosen["actions"][..., 0], 0.7, 0.3), rtol=1e-5
    )


def test_each_named_action_explores_in_its_own_way():
    rows = np.arange(20_000)
    parts = {
        "gear": {"epsilon": {"start": 1}},
        "right": {"noise": {"start": 0.4, "kind": "ou", "theta": 0.2}},
    }
    scores = np.broadcast_to(np.float32([40, 0, 40, 0, 0, 0, -20, -20]), (len(rows), 1, 8))
    sampler = actor(Sampling, NAMED, scores, noise={"start": 0.3}, parts=parts)
    first, second = (select(sampler, np.ones((len(rows), 1, 4), bool)) for _ in "12")
    np.testing.assert_allclose(first["actions"].mean(0)[0], [0, 0.5], atol=0.02)
    before, after = first["controls"][:, 0], second["controls"][:, 0]
    np.testing.assert_allclose(before.std(0), [0.3, 0.4], rtol=0.03)
    np.testing.assert_allclose((before * after).mean(0) / before.var(0), [0, 0.8], atol=0.03)
    density = stats.norm(before * [0, 0.8], [0.3, 0.4]).logpdf(after).sum(1) + np.log(0.5)
    np.testing.assert_allclose(second["log_prob"][:, 0], density, atol=1e-3)
    sampler.explorer.reset(rows)
    assert not sampler.explorer.state()["drift"].any()


def test_nan_scores_raise_an_error_that_names_the_agent():
    spec = TeamSpec(agents=("scout", "medic"), obs_size=1, action_sizes=(2,))
    network = build_network(make_config(algo="iql", sharing="none"), spec)
    network.towers[1].head.bias.assign([np.nan, 0])
    with pytest.raises(RunError, match=r"NaN.*medic"):
        TeamAgent(EpsilonGreedy(ActorSpec(spec, NetworkModel(network))), 1).act(
            np.arange(1), allocate(spec.observation_layout(), 1)
        )


def test_the_explore_copy_trails_by_its_delay():
    source, own = (build_network(make_config(algo="iql"), PAIR) for _ in "12")
    copy, seen = ExploreCopy(source, own, delay=2, noisy=False, seed=0), []
    copy.fill()
    for step in range(1, 6):
        source.towers[0].head.bias.assign(tf.fill([3], float(step)))
        copy.sync(step, 0)
        seen.append(own.towers[0].head.bias.numpy()[0])
    assert seen == [0, 0, 1, 2, 3]


def test_parameter_noise_is_drawn_anew_around_the_trained_weights():
    source, own = (build_network(make_config(algo="iql"), PAIR) for _ in "12")
    copy, noises = ExploreCopy(source, own, delay=0, noisy=True, seed=0), []
    for step in (1, 2, 1):
        copy.sync(step, 0.1)
        noises.append(
            (
                own.towers[0].network.cores[0].core.gates_kernel
                - source.towers[0].network.cores[0].core.gates_kernel
            )
            .numpy()
            .ravel()
        )
    assert np.std(noises, axis=1) == pytest.approx(0.1, rel=0.03)
    assert abs(np.corrcoef(noises[0], noises[1])[0, 1]) < 0.03
    np.testing.assert_array_equal(noises[0], noises[2])
