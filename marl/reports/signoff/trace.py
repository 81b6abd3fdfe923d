"""The views of a trace: the page, the table of all its numbers, and the agents' credit."""

from __future__ import annotations

import csv
import io
import warnings
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from marl.evaluation.summary import snapped
from marl.evaluation.trace import Trace
from marl.files import as_text
from marl.reports.figures import canvas
from marl.reports.signoff import figures, markup
from marl.reports.signoff.figures import POLICY, RIVAL, Bar
from marl.reports.signoff.markup import Html, captioned, tag
from marl.reports.signoff.wording import count, number, percent, score

_MOST_SHOWN = 10  # of the readings, the actions and the logged arrays
_MOST_LINES = 3  # more agents are drawn as rows of colours
_MOST_LOGGED_COLUMNS = 256

Sides = Mapping[str, np.ndarray]  # a quantity for the "policy", and for any "rival"


def trace_page(trace: Trace, setting: str = "") -> str:
    """Write the page. `setting` names the env, and any changes to it."""
    sides = _sides(trace)
    title = _headline(trace)
    steps = count(len(trace.rewards), "step")
    facts = {"Policy": tag("code", trace.policy)}
    facts |= {"Rival": tag("code", trace.against.policy)} if trace.against else {}
    facts |= {"Simulator": tag("code", setting)} if setting else {}
    extent = steps if trace.is_whole else f"its first {steps}"
    parts = [
        tag("header", tag("h1", title), *(tag("p", text) for text in _cost_sentences(trace))),
        markup.facts(
            facts | {"Episode": f"Seed {trace.seed}: {extent}, {count(len(trace.agents), 'agent')}."}
        ),
        tag("h2", "How it went"),
        markup.figures(_outcome(sides), large=True),
        tag("h2", "What the agents did"),
        *_actions(sides),
        *_influence(sides),
        *_readings(sides),
        *_expectations(trace),
        *_logged(trace),
    ]
    return markup.page(title, parts)


def trace_csv(trace: Trace) -> str:
    """Write a line for each side, step and agent. A cell is empty where there is no number."""
    tables = {side: _columns(own) for side, own in _sides(trace).items()}
    names = list(dict.fromkeys(name for columns in tables.values() for name in columns))
    rows = (
        [side, *row]
        for side, own in _sides(trace).items()
        for row in _rows(own, [tables[side].get(name) for name in names])
    )
    return _csv(["side", "step", "agent", *names], rows)


def credit_csv(trace: Trace) -> str:
    """Write the values and the credit, with a line for each step and agent."""
    columns = {"q": trace.values, "weight": trace.credit, "q_tot": trace.team_value, "reward": trace.rewards}
    return _csv(["step", "agent", *columns], _rows(trace, columns.values()))


def credit_figure(trace: Trace) -> canvas.PaperFigure:
    """Draw the values and the credit over the episode."""
    panels = {
        "agent's value": trace.values,
        r"credit $\partial Q_{tot} / \partial Q_i$": trace.credit,
        "team's value": trace.team_value,
        "team reward": trace.rewards,
    }
    title = f"One episode, with a return of {number(trace.rewards.sum())}. Values are in the learner's units."
    return figures.panels(title, {label: x for label, x in panels.items() if x is not None}, trace.agents)


# The page


def _sides(trace: Trace) -> dict[str, Trace]:
    return {"policy": trace} | ({"rival": trace.against} if trace.against else {})


def _headline(trace: Trace) -> str:
    extent = "this episode" if trace.is_whole else f"these {len(trace.rewards):,} steps"
    rival = f", and its rival {score(trace.against.rewards.sum())}" if trace.against else ""
    return f"In {extent} the policy scored {score(trace.rewards.sum())}{rival}."


def _cost_sentences(trace: Trace) -> Iterator[str]:
    for name, steps in trace.costs.items():
        text = f"The policy's {name} came to {number(steps.sum())}"
        if trace.against:
            text += f", and its rival's to {number(np.sum(trace.against.costs.get(name, 0)))}"
        if limit := trace.limits.get(name):
            scope = "on average" if limit.share is None else f"in all but {percent(limit.share)} of episodes"
            text += f". The limit is {number(limit.above)}, {scope}"
            is_over = snapped(steps.cumsum(), limit.above) > limit.above
            if is_over[-1]:
                text += f", and the policy went over it at step {is_over.argmax():,}"
        yield f"{text}."
    yield "The score is the sum of the simulator's rewards. Higher is better."


def _both(values: Sides, limit: float | None = None) -> canvas.PaperFigure:
    if "rival" in values and np.array_equal(values["policy"], values["rival"], equal_nan=True):
        return figures.lines({"policy and rival alike": (values["policy"], POLICY)}, limit)
    return figures.lines(
        {side: (x, POLICY if side == "policy" else RIVAL) for side, x in values.items()}, limit
    )


def _outcome(sides: dict[str, Trace]) -> Iterator[Html]:
    trace = sides["policy"]
    rewards = {side: own.rewards for side, own in sides.items()}
    yield captioned(_both({side: x.cumsum() for side, x in rewards.items()}), "Score so far")
    yield captioned(_both(rewards), "The reward at each step")
    for name in dict.fromkeys(name for own in sides.values() for name in own.costs):
        costs = {side: own.costs.get(name, np.zeros(len(own.rewards))) for side, own in sides.items()}
        limit = trace.limits[name].above if name in trace.limits else None
        yield captioned(_both({side: x.cumsum() for side, x in costs.items()}, limit), f"Total {name} so far")
        if any(x.any() for x in costs.values()):
            yield captioned(_both(costs), f"The {name} at each step")


def _actions(sides: dict[str, Trace]) -> Iterator[Html]:
    trace = sides["policy"]
    names = [*trace.choices, *trace.controls]
    for name in names[:_MOST_SHOWN]:
        values = {side: (own.choices | own.controls)[name] for side, own in sides.items()}
        yield markup.figures(_quantity(name, values, trace.agents, is_choice=name in trace.choices))
    if len(names) > _MOST_SHOWN:
        yield _more(len(names) - _MOST_SHOWN, "action")
    own_rewards = {side: own.own_rewards for side, own in sides.items()}
    if not any(_is_shared(x) or not np.nan_to_num(x[:, 1:]).any() for x in own_rewards.values()):
        yield tag("h2", "What each agent earned")
        yield markup.figures(_quantity("Reward", own_rewards, trace.agents))


def _influence(sides: dict[str, Trace]) -> Iterator[Html]:
    drawn = []
    for side, own in sides.items():
        ranked = list(own.influence.items())[:_MOST_SHOWN]
        if ranked:
            rows = [Bar(name, share, f"{share:.1%}") for name, share in ranked]
            what = "choices that change" if not own.controls else "actions move by this much of their range"
            figure = figures.bars(rows, what, in_percent=True, look=POLICY if side == "policy" else RIVAL)
            drawn.append(captioned(figure, f"What the {side} responds to"))
    if drawn:
        yield tag("h2", "Which readings matter")
        yield tag(
            "p",
            "The episode's readings were shown again, each time with one of them shuffled. "
            "The longer its bar, the more the actions then changed.",
        )
        yield markup.figures(drawn, large=True)


def _readings(sides: dict[str, Trace]) -> Iterator[Html]:
    trace = sides["policy"]
    names = sorted(trace.readings, key=lambda name: -trace.influence.get(name, 0))
    if not names:
        return
    yield tag("h2", "What the agents saw")
    shared: list[Html] = []
    for name in names[:_MOST_SHOWN]:
        values = {side: own.readings[name] for side, own in sides.items() if name in own.readings}
        drawn = list(_quantity(name, values, trace.agents))
        if len(drawn) > 1:
            yield markup.figures(drawn)
        else:
            shared += drawn
    yield markup.figures(shared)
    if len(names) > _MOST_SHOWN:
        yield _more(len(names) - _MOST_SHOWN, "reading")


def _expectations(trace: Trace) -> Iterator[Html]:
    drawn: list[Html] = []
    if trace.team_value is not None:
        drawn.append(captioned(_both({"policy": trace.team_value}), "The team's value"))
    for name, values in (("Value", trace.values), ("Credit", trace.credit)):
        if values is not None:
            drawn += _quantity(name, {"policy": values}, trace.agents)
    if drawn:
        text = "A value is the policy's own forecast of the rewards still to come, on a scale of its own."
        if trace.credit is not None:
            text += " An agent's credit is how much its value counts towards the team's."
        yield from (tag("h2", "What the policy expected"), tag("p", text), markup.figures(drawn))


def _logged(trace: Trace) -> Iterator[Html]:
    drawn: list[Html] = []
    for name, values in list(trace.logged.items())[:_MOST_SHOWN]:
        if values.shape[:2] == trace.acting.shape and values.size > trace.acting.size:
            means = _mean(_where_acting(trace, values).reshape(*trace.acting.shape, -1), axis=0).T
            figure = figures.heat_map(means, trace.agents, _span([means]), False, "entry")
            drawn.append(captioned(figure, name, "Each entry's average over the episode"))
        elif values.shape[:2] == trace.acting.shape:
            drawn += _quantity(name, {"policy": values.reshape(trace.acting.shape)}, trace.agents)
        elif values.shape[:1] == trace.rewards.shape:
            drawn.append(captioned(_both({"policy": values.reshape(len(values), -1).mean(axis=1)}), name))
    if drawn:
        yield from (tag("h2", "What its networks logged"), markup.figures(drawn))


def _quantity(name: str, values: Sides, agents: tuple[str, ...], is_choice: bool = False) -> Iterator[Html]:
    """Draw each side's `[T, N]`: as one line if the agents agree, and else on average and by agent."""
    means = {side: _mean(x, axis=1) for side, x in values.items()}
    if all(map(_is_shared, values.values())):
        yield captioned(_both(means), name, "The same for all agents" if len(agents) > 1 else "")
        return
    if is_choice:
        own, *rival = (x[~np.isnan(x)] for x in values.values())
        figure = figures.histograms(own, rival[0] if rival else None, "choice", "times chosen")
        yield captioned(figure, name, "How often each choice was made")
    else:
        yield captioned(_both(means), name, "The average over the agents")
    span = _span(values.values())
    if "rival" in values and np.array_equal(values["policy"], values["rival"], equal_nan=True):
        values = {"policy and its rival alike": values["policy"]}
    for side, x in values.items():
        if len(agents) > _MOST_LINES or is_choice:
            figure = figures.heat_map(x, agents, span, is_choice)
        else:
            series = {agent: (x[:, i], {"color": canvas.COLORS[i + 1]}) for i, agent in enumerate(agents)}
            figure = figures.lines(series, span=span)
        gaps = ". Hatched: not acting" if np.isnan(x).any() and figure.axes[0].images else ""
        yield captioned(figure, name, f"Each agent, under the {side}{gaps}")


def _more(number: int, noun: str) -> Html:
    return tag(
        "p", f"Not drawn: {count(number, f'more {noun}')}. A trace as .csv has them all.", kind="quiet"
    )


def _is_shared(values: np.ndarray) -> bool:
    """Tell whether the agents that act together always have the same value. In turns, none act together."""
    if values.shape[1] > 1 and (~np.isnan(values)).sum(axis=1).max() == 1:
        return False
    return bool(
        np.array_equal(np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1), equal_nan=True)
    )


def _mean(values: np.ndarray, axis: int) -> np.ndarray:
    with warnings.catch_warnings():  # the mean over no agent is NaN, which is drawn as a gap
        warnings.simplefilter("ignore", RuntimeWarning)
        return np.asarray(np.nanmean(values, axis))


def _span(arrays: Iterable[np.ndarray]) -> tuple[float, float]:
    known = np.concatenate([x[np.isfinite(x)] for x in arrays])
    return (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)


def _where_acting(trace: Trace, values: np.ndarray) -> np.ndarray:
    return np.where(trace.acting.reshape(*trace.acting.shape, *[1] * (values.ndim - 2)), values, np.nan)


# The tables


def _columns(trace: Trace) -> dict[str, np.ndarray]:
    """Name each number `[T]` or `[T, N]`. A name that is taken gets its kind in front, as in `obs.reward`."""
    own = {"reward": trace.rewards, "own_reward": trace.own_rewards, "value": trace.values}
    own |= {"team_value": trace.team_value, "credit": trace.credit, "scores": trace.scores}
    kinds: dict[str, Mapping[str, np.ndarray | None]] = {
        "obs": trace.readings,
        "action": trace.choices | trace.controls,
        "info": trace.costs,
        "": own,
        "logged": trace.logged,
    }
    columns: dict[str, np.ndarray] = {}
    for kind, arrays in kinds.items():
        for name, array in arrays.items():
            if array is None or array.shape[:1] != trace.rewards.shape:
                continue
            is_taken = kind and name in (*columns, *own, "side", "step", "agent")
            title = f"{kind}.{name}" if is_taken else name
            lead = 2 if array.shape[:2] == trace.acting.shape else 1
            if kind != "logged" or np.prod(array.shape[lead:]) <= _MOST_LOGGED_COLUMNS:
                for index in np.ndindex(array.shape[lead:]):
                    columns[title + "".join(f"[{i}]" for i in index)] = array[(..., *index)]
    return columns


def _rows(trace: Trace, columns: Iterable[np.ndarray | None]) -> Iterator[list[str]]:
    shape = trace.acting.shape
    arrays = [np.nan if x is None else x.reshape(shape[0], -1) for x in columns]
    table = np.stack([np.broadcast_to(x, shape) for x in arrays], axis=-1)
    for step, agent in np.ndindex(shape):
        numbers = ("" if x != x else f"{x:.7g}" for x in table[step, agent].tolist())
        yield [str(step), as_text(trace.agents[agent]), *numbers]


def _csv(heading: list[str], rows: Iterable[list[str]]) -> str:
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_text, heading))
    writer.writerows(rows)
    return file.getvalue()
