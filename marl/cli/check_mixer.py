"""`marl-run check-mixer`."""

from __future__ import annotations

import json
import textwrap
from typing import TYPE_CHECKING, Annotated, Any

import typer

from marl.cli import options
from marl.errors import InputError

if TYPE_CHECKING:
    from marl.mixers.checker.findings import Finding
    from marl.mixers.checker.report import Report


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
    from marl.mixers.checker.report import check_mixer

    with options.clean_stdout():
        report = check_mixer(settings.mixer, settings.mixer_args)
    print(json.dumps(report.to_json()) if as_json else _describe(report))
    if report.failed:
        raise typer.Exit(1)


def findings(checks: dict[str, Finding]) -> list[tuple[str, str, str]]:
    """A row for each check: its name, its status and the detail."""
    return [
        (name, f.status.upper() if f.status == "failed" else f.status, f.detail) for name, f in checks.items()
    ]


def table(rows: list[tuple[str, str, str]]) -> list[str]:
    """Those rows in columns."""
    return [
        textwrap.fill(f"{name:<13}{status:<9}{detail}", 100, subsequent_indent=" " * 22)
        for name, status, detail in rows
    ]


def _describe(report: Report) -> str:
    rows = findings(report.checks)
    if report.monotonic is not None:
        seen = "never lowered" if report.monotonic else "can lower"
        rows.append(
            (
                "monotonic",
                "yes" if report.monotonic else "no",
                f"an agent's better action {seen} the team's value",
            )
        )
    if report.compiles:
        rows.append(("compiles", "yes", "updates run as one graph"))
    elif report.compile_error:
        rows.append(
            ("compiles", "no", f"updates will run eagerly and several times slower. {report.compile_error}")
        )
    lines = table(rows)
    for name, game in report.games.items():
        lines += ["", *_tables(name, game)]
    verdict = f"fails: {', '.join(report.failed)}" if report.failed else "passes every check"
    return "\n".join([*lines, "", f"{report.mixer} {verdict}."])


def _tables(name: str, game: dict[str, Any]) -> list[str]:
    paid, optimum = game["greedy_payoff"], game["optimum"]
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
