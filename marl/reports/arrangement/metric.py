"""Which metric a report is about."""

from __future__ import annotations

import logging

from marl.config.metric import RETURN, WIN_RATE, Metric
from marl.errors import InputError
from marl.reports.records import Record
from marl.reports.sources.spreadsheet import ORIGIN, UNNAMED
from marl_envs.loading.names import nearest

log = logging.getLogger("marl")


def choose_metric(records: list[Record], asked: str | None) -> Metric:
    """The metric that was `asked` for, or else the runs' own. A CSV file's values are named after it."""
    unnamed = [record for record in records if record.origin == ORIGIN and UNNAMED in record.series]
    others = [record for record in records if record not in unnamed and record.series]
    metric = Metric.parse(asked) if asked else _usual_metric(others, bool(unnamed))
    logged = sorted({name for record in others for name in record.series})
    if logged and metric.name not in logged:
        hint = nearest(WIN_RATE if "win" in metric.name.lower() else metric.name, logged)
        raise InputError(
            f"No run has logged '{metric.name}'.{hint} Choose a metric from: {', '.join(logged)}."
        )
    for record in unnamed:
        record.series[metric.name] = record.series.pop(UNNAMED)
    for record in records:
        if record.origin == ORIGIN and WIN_RATE in record.series:
            _check_win_rates(record)
    return metric


def _usual_metric(records: list[Record], has_unnamed: bool) -> Metric:
    own = {Metric.parse(record.own_metric) for record in records if record.own_metric}
    if len(own) == 1 and all(next(iter(own)).name in record.series for record in records):
        return own.pop()
    if own:
        log.warning(
            "The runs do not all have one `metric`, so this is by their returns. Choose with --metric."
        )
    elif has_unnamed and records and all(WIN_RATE in record.series for record in records):
        log.warning("The CSV values are taken for win rates. If they are returns, give --metric return.")
        return Metric(WIN_RATE)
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
