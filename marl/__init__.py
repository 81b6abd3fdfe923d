"""Cooperative multi-agent reinforcement learning on TensorFlow, which loads only once it is needed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from marl.errors import EnvError, InputError, RunError

if TYPE_CHECKING:
    from marl.api.agent import Agent
    from marl.api.datasets import write_dataset
    from marl.api.policies import load_policy
    from marl.api.runs import Run, resume, train
    from marl.evaluation.policy import Policy
    from marl.evaluation.summary import Evaluation
    from marl.reports.formats import Table
    from marl.reports.report import Report, report
    from marl.sweeps.api import SweepResult, sweep

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "EnvError",
    "Evaluation",
    "InputError",
    "Policy",
    "Report",
    "Run",
    "RunError",
    "SweepResult",
    "Table",
    "load_policy",
    "report",
    "resume",
    "sweep",
    "train",
    "write_dataset",
]

_HOMES = {
    "Agent": "api.agent",
    "Evaluation": "evaluation.summary",
    "Policy": "evaluation.policy",
    "Report": "reports.report",
    "Run": "api.runs",
    "SweepResult": "sweeps.api",
    "Table": "reports.formats",
    "load_policy": "api.policies",
    "report": "reports.report",
    "resume": "api.runs",
    "sweep": "sweeps.api",
    "train": "api.runs",
    "write_dataset": "api.datasets",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'marl' has no attribute '{name}'")
    return getattr(import_module(f"marl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
