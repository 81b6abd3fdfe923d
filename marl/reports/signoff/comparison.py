"""The page and the table of episodes that `compare` writes."""

from __future__ import annotations

import csv
import io
import re
import shlex
from collections.abc import Iterator

import numpy as np

from marl.evaluation.comparison import Comparison, Scenario
from marl.evaluation.naming import FINAL
from marl.evaluation.summary import clipped_text
from marl.evaluation.verdict import FEWEST_EPISODES, episode_gains
from marl.files import as_text
from marl.reports.signoff import figures, markup, wording
from marl.reports.signoff.figures import Bar
from marl.reports.signoff.markup import Html, captioned, tag
from marl.reports.signoff.wording import count, number, percent, score

_BADGES = {"fail": "✕ FAIL", "undecided": "? UNDECIDED", "pass": "✓ PASS"}
_LIMIT_STATES = {"pass": "kept", "fail": "broken", "undecided": "in doubt"}
_WORST = 3
_GLOSSARY = {
    "Episode": "One simulated run from start to end, such as a day. Both sides play the same episodes.",
    "Score": "The sum of the simulator's rewards over an episode. Higher is better.",
    "Scenario": "The simulator with some of its settings changed. In “default” none is changed.",
    "Likely": "The range in which the long-run average lies, with 95% confidence. Black whiskers show it.",
    "Pass": "Even at the bad end of the likely ranges, the policy is no worse than its rival and keeps every "
    f"limit. That takes at least {FEWEST_EPISODES} episodes.",
    "Fail": "Even at the good end of a likely range, it is worse than its rival or breaks a limit.",
    "Undecided": "Neither. More episodes narrow the ranges.",
}


def comparison_page(comparison: Comparison) -> str:
    """Write the page: the verdict, all scenarios at a glance, and then each in full."""
    verdict = comparison.verdict
    headline = wording.headline(comparison)
    scenarios = list(comparison.scenarios.values())
    failures_first = sorted(enumerate(scenarios), key=lambda entry: list(_BADGES).index(entry[1].verdict))
    advice = (tag("p", text) for text in wording.advice(comparison))
    episodes = count(len(scenarios[0].seeds), "episode")
    checkpoint = "" if comparison.checkpoint == FINAL else f", checkpoint {comparison.checkpoint}"
    facts = {
        "Policy": tag("code", comparison.policy, checkpoint),
        "Rival": tag("code", comparison.against),
        "Simulator": tag("code", comparison.env),
        "Test": f"Both played the same {episodes}{' in each scenario' * (len(scenarios) > 1)}.",
    }
    parts = [
        tag("header", _badge(verdict), tag("h1", headline), *advice, kind=verdict),
        markup.facts(facts),
        tag("h2", "At a glance"),
        _glance(scenarios),
        markup.figures(_overviews(scenarios), large=True),
        *(tag("section", *_section(x), id=f"scenario-{i}", kind="scenario") for i, x in failures_first),
        tag("section", tag("h2", "How to read this page"), markup.facts(_GLOSSARY), kind="scenario"),
        tag("p", "Written by marl-run compare. Each episode is in episodes.csv.", kind="quiet"),
    ]
    return markup.page(f"{verdict.capitalize()}: {headline}", parts)


def episodes_csv(comparison: Comparison) -> str:
    """Write a line for each episode of each scenario, with both sides' numbers."""
    scenarios = comparison.scenarios.values()
    sides = [side for each in scenarios for side in (each.policy, each.against)]
    names = sorted({name for side in sides for name in (*side.scores.costs, *set().union(*side.metrics))})
    heading = ["scenario", "seed", "gain", "return", "length"]
    heading += [f"info.{name}" if name in heading or name.startswith("against_") else name for name in names]
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_text, [*heading, *(f"against_{name}" for name in heading[3:])]))
    for each in scenarios:
        for i, seed in enumerate(each.seeds):
            row = [as_text(each.name), seed, each.policy.scores.returns[i] - each.against.scores.returns[i]]
            for side in (each.policy, each.against):
                found = dict.fromkeys(side.scores.costs, 0.0) | dict(side.metrics[i])
                row += [side.scores.returns[i], side.lengths[i], *(found.get(name, "") for name in names)]
            writer.writerow(f"{cell:.10g}" if isinstance(cell, float) else cell for cell in row)
    return file.getvalue()


def _badge(verdict: str) -> Html:
    return tag("span", _BADGES[verdict], kind=f"badge {verdict}")


def _changes(scenario: Scenario) -> str:
    changes = ", ".join(f"{key} = {value}" for key, value in scenario.env_args.items())
    return changes or "the simulator as given"


def _glance(scenarios: list[Scenario]) -> Html:
    """Tabulate every check of every scenario, in the colour of its verdict."""
    heading = ["Scenario", "Against the rival", *(f"Limit on {name}" for name in scenarios[0].limits)]
    rows = []
    for i, each in enumerate(scenarios):
        link = tag("a", tag("b", each.name), href=f"#scenario-{i}")
        name = tag("td", _badge(each.verdict), " ", link, tag("small", _changes(each)))
        rows.append([name, _gain_cell(each), *(_limit_cell(each, limited) for limited in each.limits)])
    return markup.table([tag("th", text) for text in heading], rows, "glance")


def _gain_cell(scenario: Scenario) -> Html:
    gain = scenario.paired
    state = {"pass": "Better" if gain.low > 0 else "No worse", "fail": "Worse", "undecided": "Unclear"}
    scores = (score(side.scores.return_mean) for side in (scenario.policy, scenario.against))
    details = tag("small", "score {}; the rival's {}".format(*scores))
    text = f": {number(gain.mean, '+')} an episode"
    return tag("td", tag("strong", state[gain.verdict]), text, details, kind=gain.verdict)


def _limit_cell(scenario: Scenario, name: str) -> Html:
    check = scenario.limits[name]
    rival = scenario.against.scores.costs[name]["share_over"]
    state = tag("strong", f"Limit {_LIMIT_STATES[check.verdict]}")
    over = f"{name} above {wording.bound(check)} in {check.over:,} of {count(check.episodes, 'episode')}"
    over += f"; the rival's in {round(rival * check.episodes):,}"
    values = (wording.measured(check, value) for value in (check.measured, check.allowed))
    text = (": {} on average, {} allowed" if check.share is None else ": {} of episodes, {} allowed").format(
        *values
    )
    return tag("td", state, text, tag("small", over), kind=check.verdict)


def _overviews(scenarios: list[Scenario]) -> Iterator[Html]:
    """Draw the gain and each limit, with a bar for each scenario."""
    gains = [(each.name, each.paired) for each in scenarios]
    rows = [Bar(name, x.mean, number(x.mean, "+"), x.low, x.high, x.verdict) for name, x in gains]
    figure = figures.bars(rows, "average gain in score", Bar("", 0, "rival"))
    yield captioned(figure, "Is it better than its rival?", "A bar to the right is better.")
    for name, first in scenarios[0].limits.items():
        rows = []
        for each in scenarios:
            x = each.limits[name]
            low = max(x.low, 0) if x.least >= 0 else x.low
            rows.append(Bar(each.name, x.measured, wording.measured(x, x.measured), low, x.high, x.verdict))
        what = (
            "average over the episodes" if first.share is None else f"episodes above {wording.bound(first)}"
        )
        limit = Bar("", first.allowed, f"limit {wording.measured(first, first.allowed)}")
        figure = figures.bars(rows, what, limit, in_percent=first.share is not None)
        yield captioned(
            figure, f"Does it keep the limit on {name}?", "A bar must end left of the dashed line."
        )


def _section(scenario: Scenario) -> Iterator[Html]:
    own = scenario.policy.scores
    rival = scenario.against.scores
    checks = [(scenario.paired.verdict, wording.gain_sentence(scenario.paired))]
    for name, check in scenario.limits.items():
        checks.append((check.verdict, f"The policy's {wording.limit_facts(name, check, with_range=True)}"))
    yield tag(
        "h2", f"Scenario “{scenario.name}” ", _badge(scenario.verdict), tag("small", _changes(scenario))
    )
    yield tag("ul", *(tag("li", _badge(x), tag("span", text)) for x, text in checks), kind="checks")

    returns = np.array([own.returns, rival.returns])
    drawn = [
        captioned(figures.histograms(returns[0], returns[1], "score", "episodes"), "Score of each episode"),
        captioned(figures.gains(episode_gains(*returns)), "Gain in each episode"),
    ]
    for name in own.costs | rival.costs:
        sums = [np.array(side.sums.get(name, np.zeros(side.episodes))) for side in (own, rival)]
        limit = scenario.limits[name].bound if name in scenario.limits else None
        drawn.append(captioned(figures.costs(sums[0], sums[1], limit), f"Total {name} in each episode"))
    yield markup.figures(drawn)

    yield tag("div", tag("div", *_table(scenario)), tag("div", *_replays(scenario)), kind="columns")


def _table(scenario: Scenario) -> Iterator[Html]:
    yield tag("h3", "Both sides in numbers")
    heading = [tag("th"), tag("th", "Policy", kind="number"), tag("th", "Rival", kind="number")]
    rows = [
        [tag("td", row[0]), *(tag("td", x, kind="number") for x in row[1:])] for row in _numbers(scenario)
    ]
    yield markup.table(heading, rows)
    for side, scores in (("Policy", scenario.policy.scores), ("Rival", scenario.against.scores)):
        if scores.clipped:
            yield tag("p", f"{side}: {clipped_text(scores.clipped)}", kind="quiet")


def _replays(scenario: Scenario) -> Iterator[Html]:
    yield tag("h3", "The policy's worst episodes")
    yield tag("p", "Each command writes a page that shows that episode step by step.", kind="quiet")
    yield tag("ul", *(_replay(scenario, *entry) for entry in _worst(scenario).items()))


def _numbers(scenario: Scenario) -> Iterator[list[str]]:
    """Yield each number's name, and its value for the policy and for the rival."""
    sides = (scenario.policy.scores, scenario.against.scores)
    yield ["Score, on average", *(score(side.return_mean) for side in sides)]
    yield ["Score, in the worst episode", *(score(min(side.returns)) for side in sides)]
    costs = sides[0].costs | sides[1].costs
    for name in costs:
        own = [side.costs.get(name, {}) for side in sides]
        yield [f"Total {name}, on average", *(number(cost.get("mean", 0)) for cost in own)]
        yield [f"Total {name}, in the worst episode", *(number(cost.get("worst", 0)) for cost in own)]
        if name in scenario.limits:
            title = f"Episodes with {name} above {wording.bound(scenario.limits[name])}"
            yield [title, *(percent(cost["share_over"]) for cost in own)]
    for name in sides[0].info | sides[1].info:
        if name not in costs:
            title = (
                name if (sides[0].reductions | sides[1].reductions)[name] == "sum" else f"{name} at the end"
            )
            yield [f"{title}, on average", *(number(x.info[name]) if name in x.info else "–" for x in sides)]
    yield ["Steps in an episode, on average", *(number(side.length_mean) for side in sides)]


def _worst(scenario: Scenario) -> dict[int, str]:
    """Pick the episodes to look at, by their index, each with the reason."""
    own = scenario.policy.scores
    worst: dict[int, str] = {}
    for name, sums in own.sums.items():
        check = scenario.limits.get(name)
        dearest = np.argsort(np.negative(sums), kind="stable")[
            : _WORST if check and check.verdict != "pass" else 1
        ]
        for place, i in enumerate(dearest.tolist()):
            if sums[i] > (check.bound if check and place else 0):
                worst.setdefault(i, f"{('Highest', 'Second highest', 'Third highest')[place]} {name}")
    gains = episode_gains(own.returns, scenario.against.scores.returns)
    worst.setdefault(int(gains.argmin()), "Furthest behind the rival" if gains.min() < 0 else "Smallest gain")
    worst.setdefault(int(np.argmin(own.returns)), "Lowest score")
    return worst


def _replay(scenario: Scenario, episode: int, reason: str) -> Html:
    own = scenario.policy.scores
    rival = scenario.against.scores
    facts = [f"score {score(own.returns[episode])} (rival {score(rival.returns[episode])})"]
    for name, sums in own.sums.items():
        other = rival.sums[name][episode] if name in rival.sums else 0
        facts.append(f"{name} {number(sums[episode])} (rival {number(other)})")
    seed = scenario.seeds[episode]
    stem = re.sub(r"\W+", "-", scenario.name).strip("-")[:40] or "episode"
    command = shlex.join(
        [*scenario.replay, "--seed", str(seed), "--episodes", "1", "--trace", f"{stem}-{seed}.html"]
    )
    return tag("li", tag("b", f"{reason}: "), ", ".join(facts), tag("code", command, kind="command"))
