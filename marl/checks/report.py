"""Run a list of checks, and keep what each one found."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from marl.errors import InputError
from marl.parts import cause

# For each title, the check and what its passing shows. The first is "shapes", which the others need.
Checks = Mapping[str, tuple[Callable[[Any], str | None], str]]


@dataclass(frozen=True)
class Finding:
    """The outcome of one check."""

    status: Literal["passed", "failed", "skipped"]
    detail: str


@dataclass
class Report:
    """The `checks` that must pass, and `facts` that are for information."""

    checks: dict[str, Finding]
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def failed(self) -> list[str]:
        """The titles of the checks that failed."""
        return [name for name, finding in self.checks.items() if finding.status == "failed"]

    def to_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        checks = {name: asdict(finding) for name, finding in self.checks.items()}
        return {"ok": not self.failed, "failed": self.failed, "checks": checks, **self.facts}


def run_checks(checks: Checks, subject: Any, what: str) -> Report:
    """Run each check on `subject`. `what` names its kind in messages, as in "mixer"."""
    report = Report({})
    for title, (check, promise) in checks.items():
        if "shapes" in report.failed:
            report.checks[title] = Finding("skipped", "needs the right shapes")
            continue
        try:
            fault = check(subject)
        except InputError as error:
            fault = str(error)
        except Exception as error:
            fault = f"The {what} raised {cause(error)}."
        report.checks[title] = Finding("failed", fault) if fault else Finding("passed", promise)
    return report
