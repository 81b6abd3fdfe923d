"""Replay's bookkeeping agrees with plain sums over whole arrays, and does not make them."""

import tracemalloc

import numpy as np

from marl.config.replay import Priorities
from marl.data.priorities import PriorityTable
from marl.data.sliding import RunningTotals
from marl.store.migrate import upgraded_state

SETTINGS = Priorities(alpha=0.6)


def test_running_totals_agree_with_a_list():
    rng, totals, plain = np.random.default_rng(0), RunningTotals(), []
    for _ in range(200):
        added = rng.integers(0, 4, rng.integers(1, 6))
        totals.append(added)
        plain += added.tolist()
        limit = int(rng.integers(0, 60))
        dropped = next(k for k in range(len(plain) + 1) if sum(plain[k:]) <= limit)
        assert totals.excess(limit) == dropped
        totals.drop(dropped)
        plain = plain[dropped:]
        assert (totals.values().tolist(), totals.total()) == (plain, sum(plain))
        assert totals.row_of(np.arange(sum(plain))).tolist() == np.repeat(range(len(plain)), plain).tolist()


def test_draws_are_those_of_a_search_in_the_cumulative_sum_however_the_table_was_restored():
    rng, table = np.random.default_rng(0), PriorityTable(SETTINGS)
    values, highest = np.zeros(0), 1.0
    for turn in range(300):
        added = int(rng.integers(1, 20))
        dropped = max(0, len(values) + added - 200)
        table.slide(added, dropped)
        values = np.concatenate([values, np.full(added, highest)])[dropped:]
        shares = np.random.default_rng(turn).random((2, 8))
        items, _ = table.draw(np.random.default_rng(turn), (2, 8), 0.5)
        assert (items == np.searchsorted(np.cumsum(values), shares * values.sum(), side="right")).all()
        errors = rng.exponential(size=16)
        table.update(items.ravel(), errors)
        values[items.ravel()] = (errors + 1e-3) ** 0.6
        highest = max(highest, values.max())
        if turn % 50 == 0:  # format 1 stored no place in a tree
            state = table.state() if turn % 100 else upgraded_state({"values": values, "highest": highest}, 1)
            table = PriorityTable(SETTINGS)
            table.restore(state)


def test_a_round_with_a_million_items_makes_no_pass_over_them():
    rng, table = np.random.default_rng(0), PriorityTable(SETTINGS)
    table.slide(1_000_000, 0)
    tracemalloc.start()
    table.slide(500, 500)
    items, _ = table.draw(rng, (10, 32), 0.5)
    table.update(items.ravel(), np.ones(320))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000  # one copy or cumulative sum of the priorities takes 8 MB
