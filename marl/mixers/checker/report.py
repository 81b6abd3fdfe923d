"""Everything that `check-mixer` finds out about a mixer."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf

from marl.mixers import MixerInputs
from marl.mixers.checker import checks, fitting
from marl.mixers.checker.checks import CHECKS, Subject
from marl.parts import MIXERS, cause
from marl_envs.games import matrix

_GAMES = {"nonmonotonic": matrix.Nonmonotonic, "climbing": matrix.Climbing, "penalty": matrix.Penalty}


@dataclass(frozen=True)
class Finding:
    status: Literal["passed", "failed", "skipped"]
    detail: str


@dataclass
class Report:
    """`checks` are required. The rest is for information, and is left out once a check has failed."""

    mixer: str
    checks: dict[str, Finding]
    monotonic: bool | None = None
    compiles: bool | None = None
    compile_error: str | None = None
    games: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def failed(self) -> list[str]:
        return [name for name, finding in self.checks.items() if finding.status == "failed"]

    def to_json(self) -> dict[str, Any]:
        return {"ok": not self.failed, "failed": self.failed, **asdict(self)}


def check_mixer(name: str, args: dict[str, Any], games: bool = True) -> Report:
    """Try a mixer alone, on made-up inputs from a fixed seed."""
    keras.utils.set_random_seed(0)
    subject = Subject(MIXERS.load(name), args, ".py:" in name, np.random.default_rng(0))
    MIXERS.build(name, fitting.SPEC, args)  # wrong arguments are bad input, and no fault of the mixer's
    report = Report(name, {})
    for title, (check, promise) in CHECKS.items():
        if "shapes" in report.failed:
            report.checks[title] = Finding("skipped", "needs the right shapes")
            continue
        try:
            fault = check(subject)
        except Exception as error:
            fault = f"The mixer raised {cause(error, subject.kind)}."
        report.checks[title] = Finding("failed", fault) if fault else Finding("passed", promise)
    if report.failed:
        return report
    report.monotonic = checks.monotonic(subject)
    report.compile_error = _compile_error(subject)
    report.compiles = report.compile_error is None
    if games:
        fit = fitting.MatrixFit(subject.build(fitting.SPEC), subject.rng, report.compiles)
        report.games = {title: fit(game().payoffs) for title, game in _GAMES.items()}
    return report


def _compile_error(subject: Subject) -> str | None:
    """Trace the mixer as training does, with leading axes of unknown size."""
    mixer = subject.build()
    signature = MixerInputs(*(tf.TensorSpec([None, None, *x.shape[2:]], x.dtype) for x in subject.inputs()))
    try:
        tf.function(lambda x: mixer(x, training=True), autograph=False).get_concrete_function(signature)
    except Exception as error:
        return cause(error, subject.kind)
    return None
