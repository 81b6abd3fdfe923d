"""Guarded serving: the ranges that training records, and what happens to a reading far outside them."""

import json

import numpy as np
import pytest
from gymnasium import spaces

import marl
from marl.data.ranges import RangeWatch, column_ranges
from marl.evaluation.guard import Guard
from marl_envs import spec_from_spaces
from marl_envs.codec.translator import Codec
from tests.exports.test_serving import ONLY
from tests.runs import python

GOOD = {"a": [10.0, 230.0], "b": [30.0, 225.0]}


def box(*names, shape=None):
    space = spaces.Box(-np.inf, np.inf, shape or (len(names),))
    if names:
        space.names = names
    return space


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """A recurrent policy that has seen levels from 0 to 40, and 220 to 240 volts."""
    seen = box("level", "volts")
    seen.low[0] = 0
    settings = {"agents": ["a", "b"], "hidden_size": 8, "core": "gru", "last_action": True}
    agent = marl.Agent("ippo", seen, spaces.Box(0, 11, (1,)), **settings)
    for a, b in [([0, 220], [5, 230]), ([20, 240], [40, 230])]:
        agent.act({"a": a, "b": b})
        agent.observe({"a": a, "b": b}, 0.0, True)
    folder = tmp_path_factory.mktemp("guard")
    agent.save(folder / "agent")
    return marl.Agent.load(folder / "agent").export(folder / "policy.onnx")


def test_the_export_records_the_ranges(export):
    assert json.loads(export.with_suffix(".json").read_text())["observation_ranges"] == [
        {"agents": ["a"], "fields": {"obs": {"low": [0, 220], "high": [20, 240]}}},
        {"agents": ["b"], "fields": {"obs": {"low": [5, 230], "high": [40, 230]}}},
    ]


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        ([-9999, 230], "level is -9999; training saw 0 to 20"),
        ([10, 0], "volts is 0; training saw 220 to 240"),
        ([np.inf, np.nan], "level is inf; training saw 0 to 20 (and 1 more)"),
        ([10, None], "volts is NaN; training saw 220 to 240"),
        ([-5, 230], "-5 is far outside its bounds, 0 to inf"),
        (None, "the observation is missing"),
    ],
)
def test_one_agent_falls_back_and_the_other_is_served_as_usual(export, bad, why):
    given = []
    policy = marl.load_policy(export, fallback=lambda readings: given.append(readings) or [99])
    plain = marl.load_policy(export)
    for observations in (GOOD, GOOD | {"a": bad}):
        actions = policy.act(observations)
        assert actions["b"] == plain.act(GOOD)["b"]
    assert (list(actions), actions["a"].tolist(), policy.fallbacks) == (["a", "b"], [11], {"a": why})
    np.testing.assert_array_equal(given, [np.array(bad or [None, None], float)])
    assert policy.act(GOOD)["b"] == plain.act(GOOD)["b"] and policy.fallbacks == {}


def test_a_bad_reading_leaves_no_trace_but_the_rules_action_does(export):
    def next_action(bad, action):
        policy = marl.load_policy(export, fallback=lambda _: [action])
        return [policy.act(each) for each in (GOOD, GOOD | {"a": bad}, GOOD)][-1]["a"]

    assert next_action([-9999, 230], 3) == next_action(None, 3) != next_action(None, 9)


def test_a_class_keeps_up_while_it_is_not_needed_and_starts_anew(export):
    class Counter:
        steps = 0

        def __call__(self, readings):
            self.steps += 1
            return [self.steps]

    policy = marl.load_policy(export, fallback=Counter)
    assert [policy.act(each) for each in (GOOD, GOOD, {"a": None, "b": None})][-1] == {"a": 3, "b": 3}
    policy.reset()
    assert policy.fallbacks == {} and policy.act({"a": None}) == {"a": 1}


def test_an_agent_without_a_decision_gets_no_action_from_the_rule(export):
    policy = marl.load_policy(export, fallback=lambda _: 1 / 0)
    actions = policy.act(GOOD | {"a": [-9999, 230]}, {"a": {"acting": False}})
    assert (list(actions), list(policy.fallbacks), actions["a"].shape) == (["b"], ["a"], (1,))


def test_zeros_are_no_fault_in_an_agent_that_waits(export):
    policy = marl.load_policy(export, fallback=lambda _: [0])
    for is_acting, faulty in ((False, []), (True, ["a"])):
        policy.act(GOOD | {"a": [0, 0]}, {"a": {"acting": is_acting}})
        assert list(policy.fallbacks) == faulty


def test_without_a_fallback_it_is_never_silent(export, caplog):
    policy = marl.load_policy(export)
    policy.act(GOOD | {"a": [39, 259]})
    assert not caplog.text
    policy.act(GOOD | {"a": [10, -9999]})
    assert "a: volts is -9999; training saw 220 to 240" in caplog.text and policy.fallbacks == {}
    for bad in (None, [np.nan, 230], [-9999, 230]):
        with pytest.raises(marl.InputError):
            policy.act(GOOD | {"a": bad})


def test_a_rule_that_fails_on_a_reading_gets_the_last_good_one(export):
    policy = marl.load_policy(export, fallback=lambda readings: [int(readings[0])])
    assert policy.act(GOOD | {"a": None})["a"] == 10  # the middle of the range
    policy.act(GOOD | {"a": [7, 230]})
    for bad in ([np.nan, 230], ["n/a", 230], []):
        actions = policy.act(GOOD | {"a": bad})
        assert actions["a"] == 7 and "b" in actions and "last good readings" in policy.fallbacks["a"]


def test_a_user_may_set_a_readings_range(export):
    policy = marl.load_policy(export, fallback=lambda _: [0], ranges={"level": None, "volts": (226, 250)})
    policy.act({"a": [1e6, 230], "b": [30, 225]})
    assert policy.fallbacks == {"b": "volts is 225; 226 to 250 is accepted"}
    for ranges, message in [({"levl": None}, "Did you mean"), ({"level": 5}, "lowest, highest")]:
        with pytest.raises(marl.InputError, match=message):
            marl.load_policy(export, ranges=ranges)


@pytest.mark.parametrize("volts", [None, (-20_000, 20_000)])
def test_the_mark_for_no_data_is_bad_in_a_users_own_range_too(export, volts):
    policy = marl.load_policy(export, fallback=lambda _: [0], ranges={"volts": volts})
    policy.act(GOOD | {"a": [10, -9999]})
    assert policy.fallbacks == {"a": "volts is -9999; training saw 220 to 240"}


def test_what_the_rule_cannot_answer_is_refused(export):
    policy = marl.load_policy(export, fallback=lambda _: [np.nan])
    with pytest.raises(marl.EnvError, match=r"level is NaN.*the fallback has no action"):
        policy.act(GOOD | {"a": [np.nan, 230]})
    with pytest.raises(marl.InputError, match="Neither the policy nor its fallback"):
        policy.act(GOOD | {"a": [1, 2, 3]})
    with pytest.raises(marl.InputError, match="no function"):
        marl.load_policy(export, fallback=3)


def test_it_needs_only_the_small_install(export, tmp_path):
    (tmp_path / "rules.py").write_text("def rule(readings):\n    return [7]\n")
    program = (
        "import marl\npolicy = marl.load_policy(sys.argv[1], fallback=sys.argv[2])\n"
        "print(policy.act({'a': [-9999, 230]})['a'], *policy.fallbacks)"
    )
    done = python("-c", ONLY + program, export, f"{tmp_path}/rules.py:rule")
    assert (done.stderr, done.stdout) == ("", "[7.] a\n")


def team(space, count=2):
    agents = [f"x_{i}" for i in range(count)]
    return spec_from_spaces(dict.fromkeys(agents, space), dict.fromkeys(agents, spaces.Discrete(2)))


def test_ranges_leave_out_padding_and_idle_agents_and_pool_entities():
    spec = team(spaces.Dict({"others": box(shape=(3, 2)), "own": box("x")}))
    rng = np.random.default_rng(0)
    watch = RangeWatch(spec)
    seen = []
    for _ in range(3):
        batch = {"acting": rng.random((4, 6, 2)) < 0.7, "mask": np.arange(5) < rng.integers(1, 5, (4, 1))}
        real = batch["acting"] & np.pad(batch["mask"], [(0, 0), (0, 1)])[..., None]
        obs = np.where(real[..., None], rng.uniform(5, 9, (4, 6, 2, 7)), 0).astype(np.float32)
        watch.add(batch | {"obs": obs, "alive": np.ones_like(real)})
        seen += list(obs[real])
    seen = np.array(seen)
    low, high = column_ranges(watch.ranges(), spec)
    np.testing.assert_allclose(high[1, :6], np.tile(seen[:, :6].reshape(-1, 2).max(axis=0), 3))
    np.testing.assert_allclose(low[0], [0] * 6 + [seen[:, 6].min()])


def test_fields_of_a_dict_and_the_mark_for_no_data():
    spec = team(spaces.Dict({"mode": spaces.Discrete(3), "stock": box("litres")}), 1)
    guard = Guard(Codec(spec), [{"fields": {"stock": {"low": [0], "high": [50_000]}}}])
    assert guard.faults({"x_0": {"mode": 2, "stock": [-9998]}}, {}) == {}
    assert guard.faults({"x_0": {"mode": 2, "stock": [-9999]}}, {}) == {
        "x_0": "litres is -9999; training saw 0 to 50,000"
    }
    assert "lacks the entry 'stock'" in guard.faults({"x_0": {"mode": 2}}, {})["x_0"]
    assert "-9999 is not a whole number" in guard.faults({"x_0": {"mode": -9999, "stock": [1]}}, {})["x_0"]


def test_a_run_records_its_ranges_and_a_resumed_one_has_the_same(unbroken, killed):
    ranges = json.loads((unbroken.run.path / "run.json").read_text())["observation_ranges"]
    marl.resume(killed, progress=False)
    assert (
        ranges[0]["fields"] and json.loads((killed / "run.json").read_text())["observation_ranges"] == ranges
    )
