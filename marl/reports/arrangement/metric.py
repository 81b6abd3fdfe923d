"""Which metric a report is about."""

from __future__ import annotations

import logging

import numpy as np

from marl.config.metric import RETURN, WIN_RATE, Metric
from marl.errors import InputError
from marl.reports.records import CSV, Record
from marl.reports.reductions import LAST, SUM, ReportedMetric
from marl.reports.sources.spreadsheet import UNNAMED
from marl_envs.loading.names import nearest
from marl_envs.metrics import WHEN_REPORTED

log = logging.getLogger("marl")


def choose_metric(records: list[Record], asked: str | None) -> Metric:
    """Choose the metric that was `asked` for, or else the runs' own. Name a CSV file's values after it."""
    unnamed = [record for record in records if record.origin == CSV and UNNAMED in record.series]
    others = [record for record in records if record not in unnamed and record.series]
    metric = Metric.parse(asked) if asked else _usual_metric(others)
    if unnamed and not asked:
        _refuse_to_guess(metric, others)
    logged = sorted({name for record in others for name in record.series})
    if logged and metric.name not in logged:
        hint = nearest(WIN_RATE if "win" in metric.name.lower() else metric.name, logged)
        raise InputError(
            f"No run has logged '{metric.name}'.{hint} Choose a metric from: {', '.join(logged)}."
        )
    for record in unnamed:
        record.series[metric.name] = record.series.pop(UNNAMED)
    for record in records:
        if record.origin == CSV and WIN_RATE in record.series:
            _check_win_rates(record)
    return metric


def with_reduction(metric: Metric, records: list[Record]) -> ReportedMetric:
    """Add how the finished runs reduced an episode to `metric`. Where they differ, the sums are reported."""
    found = {record.reductions.get(metric.name) for record in records if record.status == "finished"}
    reduction = next((kind for kind in (SUM, LAST) if kind in found), "")
    return ReportedMetric(metric.name, metric.sign, reduction)


def fill_zeros(records: list[Record], name: str) -> None:
    """Count a flag or a sum as 0 in each evaluation of a task's runs that did not report it.

    A run that never won has not heard of `won`. Only the other runs show that it is a flag.
    """
    own = [record for record in records if not record.origin and RETURN in record.series]
    having = [record for record in own if name in record.reductions and name in record.series]
    if not having or name.startswith("info_") or name.endswith((WHEN_REPORTED, "_at_last_step")):
        return
    is_sum = any(record.reductions[name] == SUM for record in having)
    is_partial = any(name + WHEN_REPORTED in record.series for record in having)
    if not (is_sum or is_partial or all(np.isin(r.series[name][:, 2], (0, 1)).all() for r in having)):
        return
    for record in own:
        if f"{name}_at_last_step" not in record.series:
            known = dict(record.series.get(name, np.empty((0, 3)))[:, ::2])
            table = record.series[RETURN].copy()
            table[:, 2] = [known.get(step, 0.0) for step in table[:, 0]]
            record.series = record.series | {name: table}


def _refuse_to_guess(usual: Metric, records: list[Record]) -> None:
    """Take a CSV file's values for returns only where the runs beside it have no other score."""
    scores = {str(usual), RETURN}
    scores |= {str(Metric.parse(record.own_metric)) for record in records}
    scores |= {WIN_RATE for record in records if WIN_RATE in record.series}
    if len(scores) > 1:
        flags = " or ".join(f"--metric {name}" for name in sorted(scores))
        raise InputError(
            f"The CSV file does not say what its values are. Give {flags}, or add a column `metric`."
        )


def _usual_metric(records: list[Record]) -> Metric:
    own = {Metric.parse(record.own_metric) for record in records if record.own_metric}
    if len(own) == 1 and all(next(iter(own)).name in record.series for record in records):
        return own.pop()
    if own:
        log.warning(
            "The runs do not all have one `metric`, so this is by their returns. Choose with --metric."
        )
    if not any(RETURN in record.series for record in records):
        names = {name for record in records if record.origin for name in record.series}
        if len(names) == 1:
            return Metric(names.pop())
    return Metric()


def _check_win_rates(record: Record) -> None:
    for step, _, value in record.series[WIN_RATE]:
        if not 0 <= value <= 1:
            raise InputError(
                f"The CSV gives {record.label} on {record.settings['eval_env']}, seed {record.seed}, a win "
                f"rate of {value:g} at step {step:,.0f}. Write a win rate as 0.85 or 85%, or choose "
                "another --metric."
            )
