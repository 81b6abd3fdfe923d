"""The key `limits`, and the costs that an evaluation reports."""

import numpy as np
import pytest
from gymnasium import spaces

import marl
from marl.cli import options
from marl.evaluation.scoring import evaluate
from marl.evaluation.summary import metric_lines, summarised
from marl.evaluation.tasks import task_settings
from marl_envs.codec.columns import column_names
from marl_envs.codec.native import spec_from_spaces
from marl_envs.limits import Limit

CHARGERS = {"env": "examples.plants.chargers:Chargers"}


def limits(*flags):
    return task_settings({}, options.settings(None, list(flags))).limits


def test_a_limit_is_a_number_or_a_share_and_is_stored_as_written():
    given = limits("cost=25", "grid.peak={above: 3, share: 0.05}")
    assert given == {"cost": Limit(25), "grid.peak": Limit(3, 0.05)}
    stored = task_settings({}, {"limits": given}).model_dump()["limits"]
    assert stored == {"cost": 25, "grid.peak": {"above": 3, "share": 0.05}}
    assert task_settings({"limits": stored}, {"limits.cost": None}).limits == {"grid.peak": Limit(3, 0.05)}


@pytest.mark.parametrize(
    "flag",
    ["cost", "cost=", "cost<=3", "cost=few", "cost=true", "cost={above: 1}", "cost={above: 1, share: 5}"],
)
def test_a_wrong_limit_is_refused(flag):
    with pytest.raises(marl.InputError, match="limit"):
        limits(flag)


def test_costs_are_held_to_the_mean_or_to_the_share():
    metrics = [{"a": 0, "b": 0}, {"a": 1, "b": 1}, {"a": 7, "b": 7}, {}]
    held = {"a": Limit(2), "b": Limit(2, 0.2)}
    result = summarised(np.zeros(4), np.ones(4), metrics, ("cost", "a", "b"), limits=held)
    assert result.costs["a"] == {"mean": 2, "worst": 7, "limit": 2, "share_over": 0.25, "met": True}
    assert result.sums == {"a": (0, 1, 7, 0), "b": (0, 1, 7, 0)}
    assert not result.costs["b"]["met"] and not result.meets_limits
    assert ["BREAKS" in line for line in metric_lines(result) if "limit" in line] == [False, True]


def test_a_limit_on_a_name_that_the_env_never_reports_is_refused():
    assert not evaluate("random", 2, settings=CHARGERS | {"limits.cost": 1}).meets_limits
    with pytest.raises(marl.InputError, match="Did you mean 'cost'"):
        evaluate("random", 1, settings=CHARGERS | {"limits.cots": 1})


def test_a_boxs_names_label_its_columns():
    own, others = spaces.Box(0, 1, (2,)), spaces.Box(0, 1, (2, 1))
    own.names, others.names = ("x", "y"), ["near"]
    seen = spaces.Dict(a=own, b=others, c=spaces.Discrete(2))
    spec = spec_from_spaces({"one": seen}, {"one": own})
    assert list(column_names(spec, 0, "obs").values()) == ["x", "y", "b[0].near", "b[1].near", "c[0]", "c[1]"]
    assert column_names(spec, 0, "controls") == {0: "x", 1: "y"}
    own.names = ["x"]
    with pytest.raises(marl.InputError, match="2 different strings"):
        spec_from_spaces({"one": seen}, {"one": own})
