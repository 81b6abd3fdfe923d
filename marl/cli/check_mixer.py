"""`marl-run check-mixer`."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from marl.cli import options
from marl.errors import InputError

if TYPE_CHECKING:
    from marl.checks.report import Report

Row = tuple[str, str, str]  # a title, a status and the detail


def command(
    mixer: Annotated[
        str, typer.Argument(metavar="MIXER", help="A built-in mixer, or yours as file.py:Class.")
    ],
    assignments: options.Assignments = None,
    as_json: options.AsJson = False,
) -> None:
    """Test a mixer alone, and fit it to three matrix games. --set takes mixer_args.NAME=VALUE."""
    from marl.config.base import validate
    from marl.config.sources import override
    from marl.config.yaml_file import Document
    from marl.learners import QMIXSettings
    from marl.parts import MIXERS
    from marl.runtime import start_tensorflow

    given = override(Document({}), options.settings(assignments)).values
    for key in given.keys() - {"mixer_args"}:
        raise InputError(
            f"--set {key}: check-mixer takes only the mixer's arguments, as mixer_args.{key}=VALUE."
        )
    settings = validate(QMIXSettings, given | {"algo": "qmix", "mixer": mixer}, {}, "check-mixer")
    MIXERS.check_name(settings.mixer)
    start_tensorflow()
    from marl.checks.mixer import check_mixer

    with options.clean_stdout():
        report = check_mixer(settings.mixer, settings.mixer_args)
    games = [line for name, game in report.facts["games"].items() for line in ("", *_tables(name, game))]
    conclude(settings.mixer, report, as_json, _fact_rows(report.facts), games)


def conclude(name: str, report: Report, as_json: bool, facts: list[Row], more: Sequence[str] = ()) -> None:
    """Print a report, with these rows of facts and further lines. Exit with 1 if a check failed."""
    rows = [(title, x.status.replace("failed", "FAILED"), x.detail) for title, x in report.checks.items()]
    lines = [
        textwrap.fill(f"{title:<13}{status:<9}{detail}", 100, subsequent_indent=" " * 22)
        for title, status, detail in rows + facts
    ]
    verdict = f"fails: {', '.join(report.failed)}" if report.failed else "passes every check"
    print(json.dumps(report.to_json()) if as_json else "\n".join([*lines, *more, "", f"{name} {verdict}."]))
    if report.failed:
        raise typer.Exit(1)


def _fact_rows(facts: dict[str, Any]) -> list[Row]:
    if facts["monotonic"] is None:
        return []
    if facts["monotonic"]:
        monotonic = ("monotonic", "yes", "an agent's better action never lowered the team's value")
    else:
        monotonic = ("monotonic", "no", "an agent's better action can lower the team's value")
    if facts["compiles"]:
        return [monotonic, ("compiles", "yes", "updates run as one graph")]
    slower = f"updates will run eagerly and several times slower. {facts['compile_error']}"
    return [monotonic, ("compiles", "no", slower)]


def _tables(name: str, game: dict[str, Any]) -> list[str]:
    paid = game["greedy_payoff"]
    optimum = game["optimum"]
    lines = [
        f"games/{name}: the greedy joint action (*) pays {paid:g}, and the best {optimum:g}",
        f"{'payoffs':>18}{'learned Q_tot':>32}",
    ]
    for i, (payoffs, learned) in enumerate(zip(game["payoffs"], game["q_tot"], strict=True)):
        cells = [
            f"{float('nan') if value is None else value:z8.1f}{'*' if [i, j] == game['greedy'] else ' '}"
            for j, value in enumerate(learned)
        ]
        lines.append(("".join(f"{payoff:6g}" for payoff in payoffs) + " " * 6 + "".join(cells)).rstrip())
    return lines
