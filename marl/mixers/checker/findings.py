"""Run a list of checks on a user's mixer or network, and keep what each one found."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from marl.errors import InputError
from marl.parts import cause


@dataclass(frozen=True)
class Finding:
    status: Literal["passed", "failed", "skipped"]
    detail: str


@dataclass
class Findings:
    """The required `checks`. A subclass adds other facts, which are left out once a check has failed."""

    checks: dict[str, Finding]

    @property
    def failed(self) -> list[str]:
        return [name for name, finding in self.checks.items() if finding.status == "failed"]

    def to_json(self) -> dict[str, Any]:
        return {"ok": not self.failed, "failed": self.failed, **asdict(self)}


def run_checks(
    checks: Mapping[str, tuple[Callable[[Any], str | None], str]], subject: Any, kind: type, what: str
) -> dict[str, Finding]:
    """Give `subject` to each check, which returns a fault or None.

    Args:
        checks: For each title, the check and what it promises when it passes. The first is "shapes".
        kind: The user's class, which is `what`, as in "mixer".
    """
    found: dict[str, Finding] = {}
    for title, (check, promise) in checks.items():
        if found and found["shapes"].status == "failed":
            found[title] = Finding("skipped", "needs the right shapes")
            continue
        try:
            fault = check(subject)
        except InputError as error:
            fault = str(error)
        except Exception as error:
            fault = f"The {what} raised {cause(error, kind)}."
        found[title] = Finding("failed", fault) if fault else Finding("passed", promise)
    return found
