"""`marl-run check-network`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated

import typer

from marl.cli import options
from marl.cli.check_mixer import findings, table
from marl.errors import InputError

if TYPE_CHECKING:
    from marl.checker.report import Report
    from marl_envs import TeamSpec


def command(
    network: Annotated[
        str, typer.Argument(metavar="NETWORK", help="attention, comm, or yours as file.py:Class.")
    ],
    env: Annotated[
        str | None, typer.Option(metavar="ENV", help="Whose observations it gets. By default, made-up ones.")
    ] = None,
    assignments: options.Assignments = None,
    as_json: options.AsJson = False,
) -> None:
    """Test a network alone: shapes, gradients, leaks, reload and export. --set takes any config key."""
    from marl.algorithms import check_fit, fitting, parse_config
    from marl.config.sources import override
    from marl.config.yaml_file import Document
    from marl.runtime import start_tensorflow
    from marl.training import planning

    settings = options.settings(assignments, env=env, network=network)
    config = planning.with_absolute_paths(parse_config(override(Document({"algo": "iql"}), settings)))
    if config.network == "default":
        raise InputError("check-network tries attention, comm, or a network of your own as file.py:Class.")
    with options.clean_stdout():
        spec = planning.probe(config) if config.env else _made_up_team()
        if "algo" not in settings and "iql" not in fitting(spec):
            config = planning.with_absolute_paths(
                parse_config(override(Document({"algo": "ippo"}), settings))
            )
        check_fit(config, spec)
        start_tensorflow()
        from marl.checker.report import check_network

        report = check_network(config.resolved(spec), spec)
    report.network = network
    print(json.dumps(report.to_json()) if as_json else _describe(report))
    if report.failed:
        raise typer.Exit(1)


def _made_up_team() -> TeamSpec:
    """Three agents that see a vector `own` and four `entities`, each the target of an action."""
    from gymnasium.spaces import Box, Dict, Discrete

    from marl_envs.codec.native import spec_from_spaces

    entities = Box(-1, 1, (4, 5))
    entities.first_action = 2  # type: ignore[attr-defined]
    names, seen = [f"agent_{i}" for i in range(3)], Dict(own=Box(-1, 1, (7,)), entities=entities)
    return spec_from_spaces(dict.fromkeys(names, seen), dict.fromkeys(names, Discrete(6)))


def _describe(report: Report) -> str:
    rows = findings(report.checks)
    if report.tied_by is not None:
        rows.append(
            (
                "recurrent",
                "yes" if report.memory_size else "no",
                f"an agent carries {report.memory_size} numbers",
            )
        )
        for what, tie in report.tied_by.items():
            detail = (
                f"`{tie}` ties an export to their number" if tie else "an export takes any number of them"
            )
            rows.append((f"any {what}", "no" if tie else "yes", detail))
    verdict = f"fails: {', '.join(report.failed)}" if report.failed else "passes every check"
    return "\n".join([*table(rows), "", f"{report.network} {verdict}."])
