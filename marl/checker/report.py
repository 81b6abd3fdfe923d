"""Everything that `check-network` finds out about a network."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from marl.checker.checks import CHECKS, Subject
from marl.config.common import Config
from marl.errors import InputError
from marl.mixers.checker.report import Finding
from marl.parts import NETWORKS, cause
from marl.runtime.settings import own_settings
from marl_envs import TeamSpec


@dataclass
class Report:
    """`checks` are required. The rest is for information, and is left out once a check has failed.

    Attributes:
        tied_by: What keeps its export from other numbers of "agents" and of "entities", where something does.
    """

    network: str
    checks: dict[str, Finding] = field(default_factory=dict)
    communicates: bool | None = None
    memory_size: int | None = None
    tied_by: dict[str, str | None] | None = None

    @property
    def failed(self) -> list[str]:
        return [name for name, finding in self.checks.items() if finding.status == "failed"]

    def to_json(self) -> dict[str, Any]:
        return {"ok": not self.failed, "failed": self.failed, **asdict(self)}


def check_network(config: Config, spec: TeamSpec) -> Report:
    """Try the network of a resolved config for this team."""
    subject, report = Subject(config, spec), Report(config.network)
    with own_settings(0):
        kind = NETWORKS.load(config.network)
        NETWORKS.check_args(
            kind, config.network_args
        )  # wrong ones are bad input, and no fault of the network's
        for title, (check, promise) in CHECKS.items():
            if "shapes" in report.failed:
                report.checks[title] = Finding("skipped", "needs the right shapes")
                continue
            try:
                fault = check(subject)
            except InputError as error:
                fault = str(error)
            except Exception as error:
                fault = f"The network raised {cause(error, kind)}."
            report.checks[title] = Finding("failed", fault) if fault else Finding("passed", promise)
        if not report.failed:
            network = subject.network.for_export()
            report.communicates, report.memory_size = network.communicates, network.memory_size
            report.tied_by = network.tied_by
    return report
