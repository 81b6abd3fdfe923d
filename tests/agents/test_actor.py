"""A user's actor, on a model in NumPy: what it keeps, records and is refused for."""

import copy
import re
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax

import marl
from examples.boltzmann import Boltzmann
from examples.counts import Counting
from examples.roles import Roles
from marl import InputError
from marl.agents import Actor, ActorSpec, Decoding, EpsilonGreedy, Sampling
from marl.agents.agent import TeamAgent
from marl.agents.building import actor_class, with_actor
from marl.agents.resizing import StandIns
from marl.batch import Batch
from marl.checks.actor import check_actor
from marl.exports.own_actor import described, load_class, needed_statements
from marl.runners.collector import Collector, exploring_agent
from marl.runners.tally import Stopwatch, Tally
from marl.training.own_network import with_own_exploration
from marl_envs import TeamSpec
from marl_envs.codec.resize import with_agents
from marl_envs.config import EnvConfig
from marl_envs.spec import allocate
from marl_envs.team import open_env
from tests.runs import ROOT, UNEVEN
from tests.support import PAIR, make_config


def model(spec, extras=(), scores=None):
    """A model with fixed `scores`, or with random linear ones. It lists the inputs that it was `given`."""
    choices = sum(spec.action_sizes)
    layout = {"obs": ((spec.obs_size,), np.float32), "legal": ((choices,), bool)}
    layout |= {f"extras__{name}": ((k,), np.float32) for name, k in dict(extras).items()}
    given = []

    def call(function, inputs):
        given.append(inputs)
        x = np.concatenate([x for key, x in inputs.items() if key != "legal"], axis=-1)
        table = np.random.default_rng(0).normal(size=(x.shape[1], choices))
        own = np.float32(np.sin(x @ table) if scores is None else np.tile(scores, (len(x), 1)))
        best = np.where(inputs["legal"], own[:, :choices], -np.inf).argmax(-1).astype(np.int32)
        return {"scores": own, "actions": np.tile(best[:, None], len(spec.action_sizes))}

    return SimpleNamespace(layouts={"step": layout}, call=call, facts=dict, given=given)


def configured(kind, spec=PAIR, usual=EpsilonGreedy, **settings):
    return with_actor(make_config(**{"algo": "iql", "actor": kind} | settings).resolved(spec), spec, usual)


def explorer(kind, envs, spec=PAIR, usual=EpsilonGreedy, scores=None, **settings):
    config = configured(kind, spec, usual, **settings)
    return exploring_agent(config, spec, model(spec, config.extras, scores), usual, envs)


def anything_goes(spec, envs):
    seen = allocate(spec.observation_layout(), envs)
    seen["legal"][:] = seen["alive"][:] = seen["acting"][:] = True
    return seen


@pytest.mark.parametrize("usual", [EpsilonGreedy, Sampling])
def test_boltzmanns_action_shares_match_the_softmax(usual):
    envs, scores = np.arange(40_000), np.float32([0.3, -0.2, 0.5])
    agent = explorer(Boltzmann, len(envs), usual=usual, scores=scores, actor_args={"temperature": 0.5})
    seen = anything_goes(PAIR, len(envs))
    seen["legal"][:, 1, 2] = False
    chosen = agent.act(envs, seen)
    for i, wanted in enumerate([softmax(scores / 0.5), [*softmax(scores[:2] / 0.5), 0]]):
        actions = chosen["actions"][:, i, 0]
        np.testing.assert_allclose(np.bincount(actions, minlength=3) / len(envs), wanted, atol=0.007)
        np.testing.assert_allclose(np.exp(chosen["log_prob"][:, i]), np.take(wanted, actions), rtol=1e-5)
    assert ("logits" in chosen) == (usual is Sampling)


@pytest.mark.parametrize("sizes", [(6,), (2, 3)])
def test_counting_tries_each_action_in_turn_and_counts_every_env(sizes):
    spec = TeamSpec(agents=("a",), obs_size=1, action_sizes=sizes)
    never = {"start": 0, "end": 0}
    agent = explorer(Counting, 3, spec, scores=np.linspace(0.05, 0, 6), epsilon=never)
    steps = [agent.act(np.arange(3), anything_goes(spec, 3)) for _ in range(7)]
    assert [np.ravel_multi_index(step["actions"][0, 0], sizes) for step in steps] == [0, 1, 2, 3, 4, 5, 0]
    assert [step["novelty"][0, 0] for step in steps] == [1] * 6 + [0.5]


def test_epsilon_greedy_keeps_to_the_mask_that_a_subclass_passes():
    class Wary(EpsilonGreedy):
        def explore(self, scores, legal, rng):
            legal[..., 1:3] = False
            return super().explore(scores, legal, rng)

    spec = TeamSpec(agents=("a",), obs_size=1, action_sizes=(4,))
    agent = explorer(Wary, 200, spec, scores=np.float32([0, 9, 0, 1]), epsilon={"start": 0.5, "end": 0.5})
    counts = np.bincount(agent.act(np.arange(200), anything_goes(spec, 200))["actions"].ravel())
    assert counts[1] == counts[2] == 0 < 2 * counts[0] < counts[3]


def test_q_values_of_branches_are_offered_and_chosen_as_combinations():
    spec = TeamSpec(agents=("a",), obs_size=1, action_sizes=(2, 3))
    seen = anything_goes(spec, 1)
    seen["legal"][..., 4] = False  # the second branch's last choice
    agent = explorer(Boltzmann, 1, spec, scores=np.float32([0, 0, 99, 0, 50, 99]))
    assert agent.act(np.arange(1), seen)["actions"].tolist() == [[[1, 1]]]


def collector_of_roles(env):
    agent = explorer(Roles, 3, env.spec, actor_args={"every": 3})
    config = make_config(algo="ippo", rollout_steps=4).resolved(env.spec)
    return Collector(config, env, agent, np.random.default_rng(0), Tally(), Stopwatch()), agent


def test_a_role_holds_for_k_steps_in_acting_and_in_the_batch_and_resumes():
    with open_env(EnvConfig(UNEVEN), 3) as env, open_env(EnvConfig(UNEVEN), 3) as other:
        collector, agent = collector_of_roles(env)
        agent.actor.run = lambda inputs, run=agent.actor.run: (
            acted.append(copy.deepcopy(inputs)) or run(inputs)
        )
        acted = []
        batch = Batch(collector.collect(0, 300, cut=True))
        resumed, _ = collector_of_roles(other)
        resumed.restore(copy.deepcopy(collector.state()))
        np.testing.assert_equal(resumed.collect(300, 60, cut=True), collector.collect(300, 60, cut=True))

    assert "_steps" not in batch and batch["start_step"].any()
    changed = (batch["role"][:, 1:] != batch["role"][:, :-1]).any(axis=(2, 3)) & batch["mask"]
    is_due = (batch["start_step"][:, None] + 1 + np.arange(changed.shape[1])) % 3 == 0
    assert not changed[~is_due].any() and changed[is_due & batch["mask"]].mean() > 0.5
    # The last run of the network on an observation is the one that chose the action.
    used = {x.tobytes(): role for seen in acted for x, role in zip(seen["obs"], seen["role"], strict=True)}
    for b, t in np.argwhere(batch["mask"]):
        np.testing.assert_array_equal(batch["role"][b, t], used[batch["obs"][b, t].tobytes()])


def from_the_manual(name):
    names = {"__name__": __name__}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/acting.md").read_text("utf-8"), re.DOTALL):
        exec(block, names)
    return names[name]


def test_explore_can_change_what_is_kept():
    agent = explorer(from_the_manual("Persistent"), 500, scores=np.float32([9, 0, 0]))
    seen = anything_goes(PAIR, 500)
    actions = np.stack([agent.act(np.arange(500), seen)["actions"] for _ in range(4)]).reshape(4, -1)
    began = actions[:, actions[0] > 0]
    assert began.shape[1] == pytest.approx(1000 / 4 * 2 / 3, rel=0.2) and (began == began[0]).all()


def test_an_actor_records_beside_the_algorithms_own_exploring():
    agent = explorer(from_the_manual("Noting"), 2, usual=Sampling, scores=np.float32([1, 4, 2]))
    chosen = agent.act(np.arange(2), anything_goes(PAIR, 2))
    assert chosen["gap"].tolist() == [[3, 3]] * 2 and chosen.keys() == {
        "actions",
        "gap",
        "log_prob",
        "logits",
    }


def best(self, scores, legal, rng):
    return np.where(legal, scores, -np.inf).argmax(-1)


def counting(self, scores, legal, rng):
    self.visits = getattr(self, "visits", 0) + 1
    return best(self, scores, legal, rng)


def elsewhere(actor, scores, legal, rng):
    return best(actor, scores + actor.epsilon, legal, rng)


def noting(value):
    return lambda self, *given: self.record("gap", value(given[0])) or best(self, *given)


def keeps(**arrays):
    return {"begin": lambda self, rng: arrays}


def tried(hooks, usual=EpsilonGreedy, **settings):
    config = configured(type("Mine", (Actor,), hooks | {"__module__": __name__}), usual=usual, **settings)
    check_actor(config, PAIR, usual, model(PAIR, config.extras))


Z = keeps(z=np.zeros((2, 3)))
GAP = {"records": lambda self: {"gap": (2,)}}


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"explore": lambda self, scores, legal, rng: scores.argmax(-1)}, "not legal there. Mask"),
        ({"explore": lambda self, scores, legal, rng: scores.argmax(1)}, r"shape \[6, 3\], where \[6, 2\]"),
        ({"explore": lambda self, scores, legal, rng: scores.max(-1)}, "Give each choice's index"),
        ({"explore": lambda self, scores, legal, rng: None}, "array of numbers"),
        (
            {"explore": lambda self, scores, legal, rng: 1 / 0},
            r"(?s)Mine.explore fails .*by zero.*test_actor.py, line",
        ),
        (
            {
                "explore": lambda s, x, legal, rng: best(
                    s, np.random.default_rng().random(x.shape), legal, rng
                )
            },
            "the `rng`",
        ),
        ({"explore": counting}, "changes self.visits"),
        ({"explore": counting, "state": lambda self: {1, 2}}, "cannot hold what `state` returns"),
        ({"explore": counting, "state": lambda self: {1: 2}}, "whose keys are text"),
        ({"explore": lambda self, *given: elsewhere(self, *given)}, "Read self.epsilon in the method"),
        ({"explores": best}, "Did you mean `explore`"),
        ({"reset": Z["begin"]}, "Did you mean `begin`"),
        ({"explore": noting(lambda x: x[..., 0])}, r"records\(self\) .*'gap': \(2,\)"),
        (GAP | {"explore": best}, "declares 'gap', but a step lacks it"),
        (GAP | {"explore": noting(lambda x: x[..., 0] * np.nan)}, "NaN or infinity for 'gap'"),
        ({"records": lambda self: {"reward": ()}}, "'reward', which is taken"),
        (keeps(z=np.zeros(3)), r"np.tile\(x, \(2, 1\)\)"),
        (keeps(obs=np.zeros((2, 1))), "'obs', which is taken"),
        (keeps(**{"my z": np.zeros((2, 1))}), "small letters"),
        ({"begin": lambda self, rng: np.zeros((2, 1))}, "Return a dict"),
        (Z | {"advance": lambda self, inputs, rng: None}, "Return a dict"),
        (Z | {"advance": lambda self, inputs, rng: {"zz": inputs["z"]}}, "Did you mean 'z'"),
        (Z | {"advance": lambda self, inputs, rng: {"z": inputs["z"][0]}}, "Check the axes"),
        (Z | {"advance": lambda self, inputs, rng: self.keep("z", 0)}, "outside explore"),
        (Z | {"advance": lambda self, inputs, rng: {"z": inputs["obs"][:, ::-1]}}, "acts_alone = False"),
        (Z | {"advance": lambda s, inputs, rng: {"z": inputs["z"] + inputs["state"].sum()}}, "Only training"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(hooks, message):
    with pytest.raises(InputError, match=message):
        tried(hooks)


def test_what_the_remedies_ask_for_passes():
    state = {"state": lambda self: self.visits, "restore": lambda self, x: setattr(self, "visits", x)}
    tried({"explore": counting} | state)
    tried(GAP | {"explore": noting(lambda x: x[..., 0])})
    tried(Z | {"advance": lambda self, inputs, rng: {"z": inputs["obs"][:, ::-1]}, "acts_alone": False})


def test_an_actor_that_does_not_suit_the_algorithm_is_refused():
    with pytest.raises(InputError, match=r"self\.record\('log_prob'"):
        tried({"explore": best}, Sampling)
    with pytest.raises(InputError, match="`explore` would be ignored"):
        tried({"explore": best}, Decoding)
    with pytest.raises(InputError, match="extends Sampling, but iql acts by EpsilonGreedy"):
        configured(type("Mine", (Sampling,), {"__module__": __name__}))
    with pytest.raises(InputError, match="Did you mean 'temperature'"):
        configured(Boltzmann, actor_args={"temprature": 1})
    with pytest.raises(InputError, match="actor_args would be ignored"):
        make_config(algo="iql", actor_args={"temperature": 1})


def test_epsilon_is_off_or_refused_where_the_actor_would_ignore_it():
    assert not with_own_exploration(make_config(algo="iql", actor=Boltzmann)).resolved(PAIR).epsilon.peak
    assert with_own_exploration(make_config(algo="iql", actor=Roles)).epsilon.peak == 1
    with pytest.raises(InputError, match="epsilon would be ignored"):
        with_own_exploration(make_config(algo="iql", actor=Boltzmann, epsilon={"start": 0.5}))


@pytest.mark.parametrize(("name", "usual"), [("epsilon_greedy", EpsilonGreedy), ("sampling", Sampling)])
def test_a_copy_of_a_built_in_actor_acts_as_that_does(name, usual, tmp_path):
    written = marl.copy(name, tmp_path / "mine.py")
    config = configured(written.name, usual=usual)
    check_actor(config, PAIR, usual, model(PAIR))
    assert written.key == "actor" and actor_class(config, usual) is not usual
    own, built_in = (explorer(kind, 50, usual=usual) for kind in (written.name, None))
    np.testing.assert_equal(*(x.act(np.arange(50), anything_goes(PAIR, 50)) for x in (own, built_in)))


def test_an_exports_draws_serve_another_team():
    actor = explorer(type("Mine", (Actor,), keeps(z=np.eye(2)) | {"__module__": __name__}), 1).actor
    kind = load_class(described(actor, {}), None, may_run_code=False)
    larger = with_agents(PAIR, {"a": 0, "b": 1, "c": 1})
    agent = TeamAgent(kind(ActorSpec(larger, StandIns(actor.model, [0, 1, 1]))), 1)
    assert agent.carried["extras__z"].tolist() == [[[1, 0], [0, 1], [0, 1]]]


def test_an_exports_file_takes_only_what_the_actor_uses():
    kept = [
        "import numpy as np",
        "SIZES = {}",
        "SIZES['z'] = 3",
        "@np.vectorize\ndef f(x):\n    return SIZES",
    ]
    kept += ["class Mine:\n    def g(self):\n        tf = f\n        return tf"]
    dropped = [
        "import tensorflow as tf",
        "class Other(Mine):\n    f = tf",
        "if __name__ == '__main__':\n f = 1",
    ]
    assert needed_statements("\n".join([dropped[0], *kept, *dropped[1:]]), {"Mine"}) == kept
