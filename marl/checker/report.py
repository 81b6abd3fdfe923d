"""Everything that `check-network` finds out about a network."""

from __future__ import annotations

from dataclasses import dataclass

from marl.checker.checks import CHECKS, Subject
from marl.config.common import Config
from marl.mixers.checker.findings import Findings, run_checks
from marl.parts import NETWORKS
from marl.runtime.settings import own_settings
from marl_envs import TeamSpec


@dataclass
class Report(Findings):
    """The checks of a network, and what it turned out to be.

    Attributes:
        tied_by: What keeps its export from other numbers of "agents" and of "entities", where something does.
    """

    network: str
    communicates: bool | None = None
    memory_size: int | None = None
    tied_by: dict[str, str | None] | None = None


def check_network(config: Config, spec: TeamSpec) -> Report:
    """Try the network of a resolved config for this team."""
    subject = Subject(config, spec)
    with own_settings(0):
        kind = NETWORKS.load(config.network)
        NETWORKS.check_args(kind, config.network_args)  # wrong ones are bad input, and not a failed check
        report = Report(run_checks(CHECKS, subject, kind, "network"), config.network)
        if not report.failed:
            network = subject.network.for_export()
            report.communicates, report.memory_size = network.communicates, network.memory_size
            report.tied_by = network.tied_by
    return report
