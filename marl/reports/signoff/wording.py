"""A comparison in plain sentences, for its page and for the terminal."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from marl.config.metric import number_text
from marl.evaluation.comparison import Comparison, Scenario, limit_checks
from marl.evaluation.verdict import FEWEST_EPISODES, Gain, LimitCheck

_MOST_NAMED = 3


def number(value: float, sign: str = "") -> str:
    """Write a number with three significant digits, or all its whole ones, and a true minus sign."""
    return number_text(value + 0.0, 3, sign if value else "").replace("-", "−")


def score(value: float) -> str:
    """Write a score with one more digit, since two sides' scores are often close."""
    return number_text(value + 0.0).replace("-", "−")


def percent(share: float) -> str:
    return f"{number(100 * share)}%"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def measured(check: LimitCheck, value: float) -> str:
    """Write a cost, or a share of the episodes, with enough digits to show its side of the limit."""
    scale, unit = (1, "") if check.share is None else (100, "%")
    for digits in range(3, 11):
        text = number_text(scale * value + 0.0, digits)
        if np.sign(float(text.replace(",", "")) / scale - check.allowed) == np.sign(value - check.allowed):
            break
    return text.replace("-", "−") + unit


def bound(check: LimitCheck) -> str:
    """Write the user's own number as it was given."""
    return number_text(check.bound, 10).replace("-", "−")


def headline(comparison: Comparison) -> str:
    """Give the verdict's reason in one sentence."""
    scenarios = list(comparison.scenarios.values())
    limited = list(scenarios[0].limits)
    verdict = comparison.verdict
    if verdict == "pass":
        is_better = all(each.paired.low > 0 for each in scenarios)
        text = "does better than its rival" if is_better else "does at least as well as its rival"
        if limited:
            text += " and keeps " + (f"its limit on {limited[0]}" if len(limited) == 1 else "every limit")
        return f"The policy {text}{_where(scenarios, scenarios)}."
    if verdict == "undecided" and len(scenarios[0].seeds) < FEWEST_EPISODES:
        return (
            f"It takes at least {FEWEST_EPISODES} episodes to tell, and this had {len(scenarios[0].seeds)}."
        )
    findings = []
    for name in limited:
        if found := [each for each in scenarios if each.limits[name].verdict == verdict]:
            verb = "breaks" if verdict == "fail" else "keeps"
            findings.append(f"{verb} its limit on {name}{_where(found, scenarios)}")
    if found := [each for each in scenarios if each.paired.verdict == verdict]:
        text = "does worse than" if verdict == "fail" else "does as well as"
        findings.append(f"{text} its rival{_where(found, scenarios)}")
    if verdict == "fail":
        return f"The policy {', and '.join(findings)}."
    return f"These episodes cannot tell whether the policy {', or whether it '.join(findings)}."


def advice(comparison: Comparison) -> list[str]:
    """Say what follows from the verdict, and what it does not cover."""
    scenarios = list(comparison.scenarios.values())
    first = scenarios[0]
    episodes = len(first.seeds)
    texts = []
    if comparison.verdict == "fail":
        broken = ((x, name, check) for x in scenarios for name, check in x.limits.items())
        for each, name, check in [found for found in broken if found[2].verdict == "fail"][:_MOST_NAMED]:
            texts.append(f"In “{each.name}”, {limit_facts(name, check)}")
        passed = sum(each.verdict == "pass" for each in scenarios)
        tally = f"It passes {passed} of {len(scenarios)} scenarios. " if len(scenarios) > 1 else ""
        texts.append(f"{tally}Do not put it into service as it is.")
    elif comparison.verdict == "undecided":
        texts.append(
            f"Do not put it into service yet. Compare again with --episodes {max(4 * episodes, 300)}."
        )
    else:
        texts.append(
            f"This rests on {count(episodes, 'simulated episode')}{' in each' * (len(scenarios) > 1)}. "
            f"Trouble that comes less often than once in {episodes // 3:,} episodes may not have shown."
        )
    unlimited = [name for each in scenarios for name in each.policy.scores.costs if name not in each.limits]
    for name in dict.fromkeys(unlimited):
        texts.append(f"Nothing limits {name}, so the verdict ignores it. To check it, give --limit {name}=X.")
    alike = [x for x in scenarios if len({*x.policy.scores.returns}) == 1 == len({*x.against.scores.returns})]
    if alike and episodes > 1:
        texts.append(f"All episodes scored the same{_where(alike, scenarios)}. Does the simulator vary them?")
    if idle := [x for x in scenarios[1:] if (x.policy, x.against) == (first.policy, first.against)]:
        texts.append(
            f"Every number is as in “{first.name}”{_where(idle, scenarios)}. "
            "Does the simulator use the settings that were changed?"
        )
    return texts


def gain_sentence(gain: Gain) -> str:
    """Say how the policy does against its rival, and how sure that is."""
    if not (gain.better or gain.worse):
        return f"The policy and its rival scored the same in each of {count(gain.episodes, 'episode')}."
    verb, ends = ("gains", (gain.low, gain.high)) if gain.mean >= 0 else ("loses", (-gain.high, -gain.low))
    span = f"{number(ends[0])} to {number(ends[1])}"
    if gain.low < 0 < gain.high:
        span = f"between a loss of {number(-gain.low)} and a gain of {number(gain.high)}"
    likely = f" (likely {span})" if 0 < gain.high - gain.low < math.inf else ""
    return (
        f"Against its rival the policy {verb} {number(abs(gain.mean))} an episode{likely}. "
        f"It did better in {gain.better:,} of {count(gain.episodes, 'episode')}, and worse in {gain.worse:,}."
    )


def limit_facts(name: str, check: LimitCheck, with_range: bool = False) -> str:
    """Say where a cost stands against its limit."""
    likely = ""
    if with_range and 0 < check.high - check.low < math.inf:
        low = max(check.low, 0) if check.least >= 0 else check.low
        likely = f" (likely {measured(check, low)} to {measured(check, check.high)})"
    over = f"{check.over:,} of {count(check.episodes, 'episode')}"
    if check.share is None:
        return (
            f"{name} averages {measured(check, check.mean)}{likely}, "
            f"where at most {bound(check)} is allowed. It was above {bound(check)} in {over}."
        )
    return (
        f"{name} was above {bound(check)} in {over}. That is {measured(check, check.share_over)}{likely}, "
        f"where at most {measured(check, check.share)} is allowed."
    )


def summary(comparison: Comparison) -> str:
    """Put a comparison into lines for a terminal, with the verdict first."""
    lines = [f"{comparison.verdict.upper()}: {headline(comparison)}"]
    for each in comparison.scenarios.values():
        lines += [
            "",
            f"{each.name}: {each.verdict}",
            f"  [{each.paired.verdict}] {gain_sentence(each.paired)}",
        ]
        rivals = limit_checks(each.against.scores)
        for name, check in each.limits.items():
            theirs = measured(check, rivals[name].measured)
            theirs = f"average is {theirs}" if check.share is None else f"share is {theirs}"
            lines.append(f"  [{check.verdict}] {limit_facts(name, check, True)} The rival's {theirs}.")
    lines += ["", *(text for text in advice(comparison) if not text.startswith("In “"))]
    return "\n".join(lines).translate(str.maketrans("−“”", "-''"))


def _where(some: Sequence[Scenario], scenarios: Sequence[Scenario]) -> str:
    if len(scenarios) == 1:
        return ""
    if len(some) == len(scenarios):
        return " in both scenarios" if len(some) == 2 else f" in all {len(some)} scenarios"
    if len(some) > _MOST_NAMED:
        return f" in {len(some)} of {len(scenarios)} scenarios"
    *others, last = (f"“{each.name}”" for each in some)
    return f" in the scenarios {', '.join(others)} and {last}" if others else f" in the scenario {last}"
