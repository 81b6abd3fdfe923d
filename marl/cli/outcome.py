"""The closing lines of `train` and `resume`."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from marl import Run
    from marl.config.metric import Metric
    from marl.training.final import Final


def print_outcome(run: Run) -> None:
    """Print the last evaluation, which checkpoint the run delivers, its warnings and its files.

    Exit with 1 if that policy breaks a limit.
    """
    from marl.config.metric import Metric, number_text
    from marl.config.pools import side_keys
    from marl.config.yaml_file import read_mapping
    from marl.store.folder import RunFolder

    folder = RunFolder(run.path)
    rows = run.metrics()
    path = Path(os.path.relpath(run.path)) if run.path.is_relative_to(Path.cwd()) else run.path
    settings = read_mapping(folder.config_file).values
    metric = Metric.parse(settings.get("metric"))
    if rows and "eval_return_mean" in rows[-1]:
        lines = _evaluation_lines(rows[-1], metric)
        for name, key in side_keys(settings.get("teams")).items():
            lines.append(f"Greedy return of the side {name}: {number_text(rows[-1][key])}")
    else:
        lines = [
            "Its gain over the logs is UNVERIFIED: only a simulator or a trial can show it. "
            f"Score it with: marl-run eval {shlex.quote(str(path))} --env ENV"
        ]
    lines = _held_out_lines(run.verdict.held_out) + lines
    lines += final_lines(folder.record().get("final", {}), max(run.checkpoints, default=0), metric)
    lines += verdict_lines(run.verdict, settings, shlex.quote(str(path)))
    lines += [f"Warning: {text}" for text in folder.warnings]
    print(*lines, f"Run:   {path}", f"Curve: {path / 'curve.png'}", sep="\n")
    if not run.verdict.met:
        raise typer.Exit(1)


def _evaluation_lines(row: dict[str, float], metric: Metric) -> list[str]:
    from marl.config.metric import RETURN, number_text, shown_metrics

    spread = round(row["eval_return_std"], 10)
    lines = [
        f"Greedy team return after {row['step']:,} steps: {number_text(row['eval_return_mean'])} "
        f"(standard deviation {number_text(spread, 3)} over {row['eval_episodes']} episodes)"
    ]
    others = [shown for shown in shown_metrics(metric, row) if shown.name != RETURN]
    return lines + [f"Greedy {x.text(row[x.key])} over {row['eval_episodes']} episodes" for x in others]


def _held_out_lines(held_out: dict[str, Any]) -> list[str]:
    from marl.config.metric import number_text

    findings = []
    if "departures" in held_out:
        findings.append(f"the policy departs from the logs in {held_out['departures']:.1%} of its choices")
    if "distance" in held_out:
        findings.append(f"the policy's amounts are {held_out['distance']:.1%} of their range from the logs'")
    if not findings:
        return []
    episodes = (
        f"{held_out['episodes']:,} held-out episodes, whose return is {number_text(held_out['return_mean'])}"
    )
    return [f"On {episodes}, {', and '.join(findings)}."]


def final_lines(final: dict[str, Any], last_step: int, metric: Metric) -> list[str]:
    """Say which checkpoint is the final policy and, if several were scored, how each did."""
    if final.get("step") in (None, last_step):
        lines = [f"Final policy: the last checkpoint, of step {last_step:,}."]
    else:
        lines = [f"Final policy: the checkpoint of step {final['step']:,}, and not the last one."]
    for step, value in final.get("scores", {}).items():
        over = ", but over a limit" if int(step) in final.get("over_limits", ()) else ""
        score = f"{metric.text(value)} over {final['episodes']} fresh episodes"
        lines.append(f"  step {int(step):,}: {score}{over}")
    return lines


def verdict_lines(final: Final, settings: dict[str, Any], run: str) -> list[str]:
    """Say how the final policy stands against its limits and its baseline, and what to do next."""
    from marl.config.metric import number_text
    from marl.evaluation.summary import limit_verdict

    against = final.against
    lines = []
    for name, cost in final.costs.items():
        theirs = against and against["costs"].get(name)
        notes = [limit_verdict(cost) if "met" in cost else "nothing limits it"]
        bound = cost.get("share", cost.get("limit"))  # of 0, no number of episodes makes sure
        if cost.get("met") and bound and cost.get("high", bound) > bound:
            notes.append(f"{final.episodes} episodes are too few to be sure of that")
        notes += [f"the baseline's is {number_text(theirs['mean'])}"] if theirs else []
        lines.append(f"Its mean {name} is {number_text(cost['mean'])} ({'; '.join(notes)}).")
    if not against:
        return lines
    gain, low, high = (number_text(x, 3, "+") for x in (against["gain"], *against["interval"]))
    standing = {
        "better": f"better than the baseline by {gain[1:]}",
        "worse": f"WORSE than the baseline by {gain[1:]}",
        "no different": "no different from the baseline",
    }[against["verdict"]]
    is_within = all(cost.get("met", True) for cost in final.costs.values())
    lines.append(
        f"Verdict: {standing}{'' if is_within else ', and over its limits'}. The gain in return is {gain} "
        f"(95% interval {low} to {high}) on the baseline's {number_text(against['return_mean'])}, over "
        f"{final.episodes} fresh episodes."
    )
    return lines + ([_next_step(against, settings, run)] if final.met else [])


def _next_step(against: dict[str, Any], settings: dict[str, Any], run: str) -> str:
    if against["verdict"] == "better":
        rival = shlex.quote(settings["baseline"])
        return f"To sign it off: marl-run compare {run} --against {rival} --out DIR"
    if not all(cost.get("met", True) for cost in against["costs"].values()):
        return "The baseline breaks a limit that this policy meets, which may be what its return costs."
    ideas = [f"more steps, as in `marl-run resume {run} --steps {4 * settings['steps']}`"]
    if settings["from_baseline"] == "no" or settings["algo"] not in ("ppo", "ippo", "mappo"):
        ideas.append("`--algo ippo`, which starts from a rule and has defaults for that")
    if settings.get("own_reward"):
        ideas.append("`--set own_reward=0`, if one agent can gain at the others' cost")
    if settings.get("core") == "none":
        ideas.append("`--set core=gru`, if a good action depends on earlier readings")
    ideas.append("a higher `gamma`, if actions pay off late")
    return f"To try: {'; or '.join(ideas)}."
