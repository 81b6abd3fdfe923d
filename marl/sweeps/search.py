"""Let Optuna choose the settings.

Trials come in batches, and a trial's settings and pruning rest only on the batches before its own. So the
number of jobs changes nothing, and `sweep.json` and the runs are all the storage that a search needs.
"""

from __future__ import annotations

import copy
import functools
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from marl.algorithms import parse_config
from marl.config import yaml_file
from marl.config.checks.ignored import ignored_keys
from marl.config.metric import Metric
from marl.errors import InputError
from marl.files import write_text
from marl.store.folder import RunFolder
from marl.sweeps.folder import Cell, SweepFolder, difference, identity
from marl.sweeps.schedule import Scheduler
from marl.sweeps.spec import Point, Sweep
from marl.training.final import Final

_RANDOM_TRIALS = 8

Draw = dict[str, Any]  # a number for each range, and a position for each list


@dataclass
class _Trial:
    draw: Draw
    state: TrialState
    curve: dict[int, float]  # of the first seed
    score: float | None = None
    met: bool = True  # whether every seed's final policy meets the limits


class Searcher:
    """Runs the trials of a sweep's `search`. `samples` has each choice and each end of a range."""

    def __init__(self, sweep: Sweep) -> None:
        assert sweep.search
        self._sweep = sweep
        self._search = sweep.search
        self._base = sweep.points[0].document
        ends = {
            key: [values["low"], values["high"]] if isinstance(values, dict) else range(len(values))
            for key, values in self._search.space.items()
        }
        if "metric" in ends:
            raise sweep.error(
                "search.space.metric", "would compare unlike scores. Set one `metric` in `base`."
            )
        self._first = {key: values[0] for key, values in ends.items()}
        self.samples = [self._point(self._first | {key: value}) for key in ends for value in ends[key]]
        for point in self.samples:
            config = parse_config(point.document)
            if not (config.env or config.eval_env):
                raise sweep.error("search", "scores its trials on an env. Set `env` or `eval_env`.")
        self._space = {key: self._distribution(key, values) for key, values in self._search.space.items()}

    def run(self, folder: SweepFolder, scheduler: Scheduler) -> tuple[dict[str, Any] | None, list[str]]:
        """Run the trials. Return the settings of the best one, and lines that say which that was."""
        draws = self._stored_draws(folder)
        first, *others = self._sweep.seeds
        total = max(self._search.trials, len(draws))
        trials: list[_Trial] = []

        def place(numbers: list[int], seeds: list[int]) -> list[Cell]:
            points = {n: self._point(draws[n]) for n in numbers}
            return folder.place([({"trial": n}, points[n].settings(s)) for n in numbers for s in seeds])

        while len(trials) < total:
            batch = list(range(len(trials), min(len(trials) + self._search.batch, total)))
            while len(draws) <= batch[-1]:
                draws.append(self._suggest(trials, draws[batch[0] :]))
            title = f"Trials {batch[0]} to {batch[-1]}: "
            firsts = place(batch, [first])
            folder.save()
            rivals = [trials[n].curve for n in _scores(trials) if self._search.prune]
            scheduler.run(firsts, rivals, title)
            passed = [n for n, cell in zip(batch, firsts, strict=True) if folder.status(cell) == "finished"]
            rest = {n: place([n], others) for n in passed}
            folder.save()
            scheduler.run([cell for cells in rest.values() for cell in cells], title=title)
            for n, cell in zip(batch, firsts, strict=True):
                trials.append(_outcome(folder, draws[n], [cell, *rest.get(n, [])]))
        return self._conclude(folder, trials)

    def _point(self, draw: Draw) -> Point:
        space = self._search.space
        choices = {key: space[key][draw[key]] if isinstance(space[key], list) else draw[key] for key in space}
        return Point(choices, self._sweep.lay(self._base, choices, "search.space"))

    def _distribution(self, key: str, values: Any) -> BaseDistribution:
        if isinstance(values, list):
            return CategoricalDistribution(range(len(values)))
        # The setting's own type decides, so that 0 to 1 is a range of fractions for `td_lambda`.
        settings = parse_config(self._point(self._first).document, imports=True).model_dump()
        parsed = functools.reduce(lambda at, name: at.get(name, at), key.split("."), settings)
        low = values["low"]
        high = values["high"]
        log = values.get("log", False)
        whole = isinstance(parsed, int) and isinstance(high, int)
        return IntDistribution(low, high, log) if whole else FloatDistribution(low, high, log)

    def _stored_draws(self, folder: SweepFolder) -> list[Draw]:
        terms = self._search.model_dump(exclude={"trials"})
        terms |= {"base": self._base.values, "first seed": self._sweep.seeds[0]}
        folder.search = folder.search or {"terms": terms, "draws": []}
        if identity(folder.search["terms"]) != identity(terms):
            raise InputError(
                f"The search in {folder.path} began with {difference(folder.search['terms'], terms)}. "
                "Only trials and further seeds can be added. Choose another --out."
            )
        draws: list[Draw] = folder.search["draws"]
        return draws

    def _suggest(self, trials: list[_Trial], pending: list[Draw]) -> Draw:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed = np.random.SeedSequence([self._search.seed, len(trials) + len(pending)]).generate_state(1)
        sampler = optuna.samplers.TPESampler(seed=int(seed[0]), n_startup_trials=_RANDOM_TRIALS)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        worst = min((trial.score for trial in trials if trial.score is not None), default=0.0)
        for trial in [*trials, *(_Trial(draw, TrialState.RUNNING, {}) for draw in pending)]:
            study.add_trial(
                create_trial(
                    state=trial.state,
                    value=trial.score if trial.met else worst - abs(worst) - 1,
                    params=trial.draw,
                    distributions=self._space,
                    intermediate_values=trial.curve,
                )
            )
        return study.ask(dict(sorted(self._space.items()))).params

    def _conclude(self, folder: SweepFolder, trials: list[_Trial]) -> tuple[dict[str, Any] | None, list[str]]:
        scores = _scores(trials)
        if not scores:
            return None, [
                "No trial finished." if all(t.met for t in trials) else "No trial meets the limits."
            ]
        best = max(scores, key=scores.__getitem__)
        point = self._point(trials[best].draw)
        path = folder.path / "best.yaml"
        (cell,) = folder.place([({"trial": best}, point.settings(self._sweep.seeds[0]))])
        settings = _without_ignored(point.document.values, folder.run(cell))
        write_text(path, yaml_file.dump(settings))
        metric = Metric.parse(point.document.values.get("metric"))
        score = f"a {metric.title} of {metric.sign * scores[best]:.4g}"
        verdict = f"The best of {len(trials)} trials is number {best}, with {score}: {point.label}"
        return settings, [verdict, f"Its config: {path}"]


def _scores(trials: list[_Trial]) -> dict[int, float]:
    """Give the scores, by number, of the trials that finished within their limits."""
    return {n: trial.score for n, trial in enumerate(trials) if trial.score is not None and trial.met}


def _without_ignored(settings: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    """Leave out the keys that were there only for other trials than `run`, since `train` refuses them."""
    settings = copy.deepcopy(settings)
    for key in ignored_keys(settings, run.config().model_dump(), run.spec()):
        *sections, name = key.split(".")
        del functools.reduce(dict.__getitem__, sections, settings)[name]
    return settings


def _outcome(folder: SweepFolder, draw: Draw, cells: list[Cell]) -> _Trial:
    if folder.status(cells[0]) == "stopped":
        return _Trial(draw, TrialState.PRUNED, folder.curve(cells[0]))
    curves = [folder.curve(cell) if folder.status(cell) == "finished" else {} for cell in cells]
    if not all(curves):
        return _Trial(draw, TrialState.FAIL, {})
    scores = []
    met = True
    for cell, curve in zip(cells, curves, strict=True):
        final = Final(**folder.run(cell).record().get("final", {}))
        # A last policy that breaks a limit has its score by that, so the delivered one's counts.
        scores.append(curve[final.step if cell.config.get("limits") and final.step in curve else max(curve)])
        met &= final.met
    return _Trial(draw, TrialState.COMPLETE, curves[0], fmean(scores), met)
