"""Run folders made without training."""

import functools
import json

import yaml

from marl.algorithms import parse_config
from marl.config.sources import override
from marl.config.yaml_file import Document
from marl.reports.arrangement import arrange
from marl.reports.arrangement.metric import choose_metric
from marl.reports.records import curves_text
from marl.reports.sources import read_sources
from marl.reports.style import read_style
from marl_envs import TeamSpec

SPEC = TeamSpec(agents=("a", "b"), obs_size=3, state_size=4, action_sizes=(3,))
NASTY = "=1+1 <b>&_50%$x^$|#"


@functools.cache
def resolved(given):
    config = parse_config(override(Document({}), json.loads(given)))
    config = config.resolved(SPEC)
    return config.model_dump(mode="json")


def make_run(
    folder, returns=(0.0, 1.0), seed=1, status="finished", reached=1.0, pace=1.0, wins=None, **settings
):
    """A run with the config that `train` would record, evaluated at even steps. `wins` are win rates."""
    config = resolved(json.dumps({"algo": "qmix", "env": "a", "steps": 1000} | settings)) | {"seed": seed}
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(config, default_flow_style=None), encoding="utf-8")
    record = {"format_version": 1, "status": status, "team_reward": config["team_reward"]}
    (folder / "run.json").write_text(json.dumps(record))
    with (folder / "metrics.jsonl").open("w") as file:
        for i, value in enumerate(returns, 1):
            row = {"step": int(config["steps"] * reached * i / len(returns)), "seconds": pace * i}
            print(json.dumps(row | {"return_mean": -99, "loss": 1 / i}), file=file)
            won = {"eval_info_battle_won": wins[i - 1]} if wins else {}
            print(json.dumps(row | {"eval_return_mean": value} | won), file=file)
    return folder


def note(run, **entries):
    """Add entries to a run's `run.json`."""
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | entries))
    return run


def stored(source):
    """Write a source's curves file beside it."""
    path = source.with_name("stored.json")
    path.write_text(curves_text(read_sources([source])), encoding="utf-8")
    return path


def finals(tasks):
    return {(task.title, group.label): group.final.tolist() for task in tasks for group in task.groups}


def make_plan(folder, cells):
    listed = [{"path": path, "seed": seed, "config": config} for path, seed, config in cells]
    (folder / "sweep.json").write_text(json.dumps({"format_version": 1, "cells": listed}))


def make_runs(folder, *configs):
    for i, config in enumerate(configs):
        make_run(folder / str(i), **config)
    return folder


def tasks_in(*sources, metric=None, **style):
    records = read_sources(list(sources))
    return arrange(records, choose_metric(records, metric), read_style(None, style)).tasks


def labels_in(*sources, **options):
    return {task.label: [group.label for group in task.groups] for task in tasks_in(*sources, **options)}
