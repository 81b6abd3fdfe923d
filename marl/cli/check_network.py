"""`marl-run check-network`."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from marl.cli import options
from marl.cli.check_mixer import Row, conclude

if TYPE_CHECKING:
    from marl_envs import TeamSpec


def command(
    network: Annotated[
        str, typer.Argument(metavar="NETWORK", help="A built-in network, or yours as file.py:Class.")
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
    from marl.parts import NETWORKS
    from marl.runtime import start_tensorflow
    from marl.training import planning

    settings = options.settings(assignments, env=env, network=network)
    config = planning.with_absolute_paths(parse_config(override(Document({"algo": "iql"}), settings)))
    with options.clean_stdout():
        spec = (
            planning.probe(config) if config.env else replace(_made_up_team(), neighbours=config.neighbours)
        )
        if "algo" not in settings and "iql" not in fitting(spec):
            document = override(Document({"algo": "ippo"}), settings)
            config = planning.with_absolute_paths(parse_config(document))
        check_fit(config, spec)
        start_tensorflow()
        from marl.api.export import write_policy
        from marl.checks.network import check_network

        config = config.with_defaults(agent_id=NETWORKS.load(config.network).needs_agent_id).resolved(spec)
        with tempfile.TemporaryDirectory() as folder:
            report = check_network(
                config, spec, lambda x: write_policy(config, x, "savedmodel", Path(folder))
            )
    report.facts["network"] = network
    conclude(network, report, as_json, _fact_rows(report.facts))


def _made_up_team() -> TeamSpec:
    """Make up three agents that see a vector `own`, four `entities` that actions target, and a `graph`."""
    from gymnasium.spaces import Box, Dict, Discrete, Graph

    from marl_envs.codec.native import spec_from_spaces

    entities = Box(-1, 1, (4, 5))
    entities.first_action = 2  # type: ignore[attr-defined]
    names = [f"agent_{i}" for i in range(3)]
    graph: Any = Graph(Box(-1, 1, (3,)), Box(-1, 1, (2,)))
    graph.max_nodes = 5
    graph.max_edges = 8
    seen = Dict(own=Box(-1, 1, (7,)), entities=entities, graph=graph)
    return spec_from_spaces(dict.fromkeys(names, seen), dict.fromkeys(names, Discrete(6)))


def _fact_rows(facts: dict[str, Any]) -> list[Row]:
    if facts["tied_by"] is None:
        return []
    size = facts["memory_size"]
    state = f"an agent keeps {size} numbers between steps" if size else "it keeps no state between steps"
    rows = [("recurrent", "yes" if size else "no", state)]
    for what, tie in facts["tied_by"].items():
        detail = f"`{tie}` fixes an export's number of {what}" if tie else "an export takes any number"
        rows.append((f"any {what}", "no" if tie else "yes", detail))
    return rows
