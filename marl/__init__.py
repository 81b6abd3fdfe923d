"""Cooperative multi-agent reinforcement learning on TensorFlow, which loads only once it is needed."""

from typing import TYPE_CHECKING

from marl.errors import EnvError, InputError, RunError
from marl.lazy import lazy_exports

if TYPE_CHECKING:
    from marl.api.agent import Agent
    from marl.api.comparing import compare
    from marl.api.copies import copy
    from marl.api.cross_play import cross_play
    from marl.api.datasets import write_dataset
    from marl.api.evaluating import evaluate, trace
    from marl.api.importing.source import Imported, import_dataset
    from marl.api.policies import load_policy
    from marl.api.runs import Run, resume
    from marl.evaluation.comparison import Comparison
    from marl.evaluation.cross_play import CrossPlay
    from marl.evaluation.policy import Policy
    from marl.evaluation.summary import Evaluation
    from marl.evaluation.trace import Trace
    from marl.reports.formats import Table
    from marl.reports.report import Report, report
    from marl.sweeps.api import SweepResult, sweep
    from marl.sweeps.timed import train

__version__ = "0.1.0"
_LAZY, __getattr__ = lazy_exports(__name__, __file__)
__all__ = ["EnvError", "InputError", "RunError", *_LAZY]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
