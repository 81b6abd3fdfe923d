"""Write the evaluations of some runs as a curves file, which `marl-run report` reads."""

from dataclasses import replace
from pathlib import Path

from marl.reports.records import curves_text
from marl.reports.sources import read_sources


def publish(runs, name, start=None):
    """Write `name` beside this file, without the training metrics, which would be most of its size.

    `start` is one name for every run's `init_from`, so that seeds with a start each are one method.
    """
    records = []
    for record in read_sources(sorted(runs)):
        steps = set(record.evaluations[:, 0])
        series = {key: table for key, table in record.series.items() if set(table[:, 0]) <= steps}
        renamed = {"init_from": start} if start and record.settings.get("init_from") else {}
        records.append(replace(record, series=series, settings=record.settings | renamed))
    Path(__file__).with_name(name).write_text(curves_text(records), encoding="utf-8")
