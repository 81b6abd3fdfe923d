"""What `eval` says of its numbers."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from marl.api.evaluating import _against
from marl.cli.evaluate import _lines
from marl.config.metric import number_text
from marl.evaluation.summary import metric_lines, summarised
from marl.reports.signoff.trace import credit_figure


def scores(returns, *metrics):
    return summarised(np.array(returns), np.ones(len(returns)), metrics)


def test_costs_are_the_mean_and_the_worst_of_the_episodes_sums():
    result = scores([1.0, 2.0], {"cost": 9, "fuel": 4}, {"cost": 3, "fuel": 6})
    assert result.costs == {"cost": {"mean": 6, "worst": 9}}
    assert result.reductions == {"cost": "sum", "fuel": "last"}
    assert list(metric_lines(result)) == ["cost: 6 (sum over the episode; worst 9)", "fuel: 5 (last step)"]


def test_a_comparison_holds_the_rivals_numbers():
    own = scores([0.0], {})
    paired = _against(own, scores([29210.0], {"cost": 2}))
    assert (paired["info"], paired["costs"]) == ({"cost": 2}, {"cost": {"mean": 2, "worst": 2}})
    assert [*_lines(replace(own, against=paired), "rule")][-1] == "Gain -29,210: better in 0, and worse in 1"


@pytest.mark.parametrize(("value", "text"), [(-29210.4, "-29,210"), (0.123456, "0.1235"), (16.0, "16")])
def test_a_number_is_written_out(value, text):
    assert number_text(value) == text


def test_an_agents_name_stays_text_in_a_plot_of_credit():
    numbers = {"rewards": np.ones(2), "values": np.ones((2, 2)), "credit": None, "team_value": None}
    trace = SimpleNamespace(agents=(r"$\bad$", "_hidden"), **numbers)
    drawn = credit_figure(trace).to_bytes("svg").decode()
    assert all(name in drawn for name in trace.agents)
