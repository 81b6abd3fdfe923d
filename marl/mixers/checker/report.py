"""Everything that `check-mixer` finds out about a mixer."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from marl.mixers import MixerInputs
from marl.mixers.checker import checks, fitting
from marl.mixers.checker.checks import CHECKS, Subject
from marl.mixers.checker.findings import Findings, run_checks
from marl.parts import MIXERS, cause
from marl_envs.games import matrix

_GAMES = {"nonmonotonic": matrix.Nonmonotonic, "climbing": matrix.Climbing, "penalty": matrix.Penalty}


@dataclass
class Report(Findings):
    mixer: str
    monotonic: bool | None = None
    compiles: bool | None = None
    compile_error: str | None = None
    games: dict[str, dict[str, Any]] = field(default_factory=dict)


def check_mixer(name: str, args: dict[str, Any], games: bool = True) -> Report:
    """Try a mixer alone, on made-up inputs from a fixed seed."""
    keras.utils.set_random_seed(0)
    subject = Subject(MIXERS.load(name), args, ".py:" in name, np.random.default_rng(0))
    MIXERS.build(name, fitting.SPEC, args)  # wrong arguments are bad input, and no fault of the mixer's
    report = Report(run_checks(CHECKS, subject, subject.kind, "mixer"), name)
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
