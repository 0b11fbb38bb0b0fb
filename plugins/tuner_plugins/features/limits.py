"""Bounds that the winner must keep, for `limits=`."""

import difflib
import math
import warnings
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

from tuner_core import Feature, Finding, Holdout, Limit, Metric, Needs, Result, Search, Trial, compare_trials

_TIMES = ("fit_time", "score_time")


class Limits(Feature):
    """A limit holds for the mean over the folds, but one on the model's size holds for the final model.

    That is fitted on more rows, so a few leaders are refitted to see how they grow, and then winners until one fits.
    """

    order = 10

    def __init__(self) -> None:
        self._limits: list[Limit] = []
        self._sizes: list[tuple[Limit, Metric]] = []
        self._needs = Needs()
        self._measured: set[Trial] = set()
        self._growth_by_kind: dict[Hashable, list[float]] = {}
        self._n_batches = 0

    def scorers(self, options: Any, chosen: Collection[str], offered: Collection[str]) -> Iterator[str]:
        """Ask for the metrics that only a limit names."""
        for name, bounds in (options.limits or {}).items():
            _ends(name, bounds)
            if name not in _TIMES:
                yield _metric_name(name, chosen, offered)

    def prepare(self, search: Search, needs: Needs) -> None:
        """Turn the option into bounds on the columns that trials record."""
        metrics = {metric.name: metric for metric in search.metrics}
        for name, bounds in (search.options.limits or {}).items():
            low, high = _ends(name, bounds)
            if name in _TIMES:
                self._limits.append(Limit(name, name, 1, low, high))
                needs.shares_work = False  # shared work has only estimated times
                continue
            metric = metrics[_metric_name(name, metrics, ())]
            limit = _limit_on(metric, name, low, high)
            self._limits.append(limit)
            if metric.measures_model and search.options.refit:
                self._sizes.append((limit, metric))
        needs.limits += self._limits
        self._needs = needs  # a later feature may add a decision

    def watch(self, search: Search, trials: Sequence[Trial]) -> None:
        """After batches 1, 2, 4 and so on, measure the leader, so that the search leaves room for growth."""
        self._n_batches += 1
        if self._sizes and self._n_batches.bit_count() == 1:
            leader = next((trial for trial in _by_promise(trials) if trial.fraction == 1), None)
            if leader and leader not in self._measured:
                self._measure(search, leader, trials)
                if leader.status != "complete":  # its mean, its best fold and its rounds may yet change
                    self._measured.remove(leader)

    def revise(self, search: Search, trials: Sequence[Trial]) -> bool:
        """Measure the final model of the trial that would win, unless that has been done."""
        if not self._sizes:
            return False
        self._estimate(trials)
        within = [trial for trial in trials if trial.fraction and trial.status != "failed" and not trial.excess]
        complete = [trial for trial in within if trial.status == "complete"]
        # Without a complete trial, the leader will be refitted.
        winner = (
            search.select(complete) if complete else next((one for one in _by_promise(trials) if one in within), None)
        )
        if winner is None or winner in self._measured:
            return False
        self._measure(search, winner, trials)
        return True

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Name each limit that the winner kept in the folds, and that the final model breaks in the test."""
        for limit in self._limits:
            value = limit.sign * result.test_scores.get(limit.column.removeprefix("test_"), math.nan)
            if value < limit.low or value > limit.high:
                message = (
                    f"The final model, fitted on more rows and scored on others, has a {limit.name} of {value:.6g} in "
                    "the test. That is outside the limit, so tighten it for a margin and search again."
                )
                yield Finding("limits", message)

    def _measure(self, search: Search, trial: Trial, trials: Sequence[Trial]) -> None:
        """Find the factor by which a trial's final model exceeds its folds', for each limit on the size."""
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # both are for the real refit to tell
            model = search.refit(trial)
            if decision := self._needs.decision:
                model = decision.wrap(0.5, model, search.some_rows(2, trial)[0])
            factors = []
            for limit, metric in self._sizes:
                limit.usual_growth = metric.scorer(model, search.X, search.y) / trial.mean(limit.column)
                factors.append(limit.usual_growth)
            self._growth_by_kind[_kind(trial)] = factors
        self._estimate(trials)
        self._measured.add(trial)

    def _estimate(self, trials: Sequence[Trial]) -> None:
        """Take each trial that isn't measured to grow as the latest of its kind did, or else not at all."""
        for trial in trials:
            if trial not in self._measured:
                factors = self._growth_by_kind.get(_kind(trial), [1.0] * len(self._sizes))
                for (limit, _), factor in zip(self._sizes, factors, strict=True):
                    limit.growth[trial.number] = factor


def _by_promise(trials: Sequence[Trial]) -> list[Trial]:
    """Return the best trial of each family that hasn't failed, from best to worst."""
    evidence = compare_trials(trials)
    ranked = [evidence.trials[place] for place in (-evidence.scores).argsort(kind="stable")]
    return [trial for trial in ranked if trial.status != "failed"]


def _ends(name: Any, bounds: Any) -> tuple[float, float]:
    is_valid = isinstance(bounds, Mapping) and bounds and bounds.keys() <= {"min", "max"}
    if not is_valid or not all(map(_is_number, bounds.values())):
        raise ValueError(
            f'The limit on {name!r} must be like {{"min": 0.9}} or {{"max": 20000}}, not {bounds!r:.80}. '
            "Sizes are in bytes, and times in seconds."
        )
    low = float(bounds.get("min", -math.inf))
    high = float(bounds.get("max", math.inf))
    if low > high:
        raise ValueError(f"The limit on {name!r} has a min above its max: swap them.")
    return low, high


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)


def _metric_name(name: str, chosen: Collection[str], offered: Collection[str]) -> str:
    """Return the metric that a limit is on. An error may be named without "neg_"."""
    for names in chosen, offered:
        for full_name in name, f"neg_{name}":
            if full_name in names:
                return full_name
    known = {full_name.removeprefix("neg_") for full_name in (*chosen, *offered)}
    typed = str(name).strip().lower()
    nearest = difflib.get_close_matches(typed, [*known, *_TIMES], n=1) or [one for one in known if one.endswith(typed)]
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise ValueError(f"Unknown metric in limits: {name!r}.{hint} Known: {', '.join(sorted([*known, *_TIMES]))}.")


def _limit_on(metric: Metric, name: str, low: float, high: float) -> Limit:
    """Return a limit on a metric. A bound is meant as the summary shows it, where an error has its natural sign."""
    says_negated = name.startswith("neg_")
    if says_negated and metric.name == name and (low > 0 or 0 < high < math.inf):
        raise ValueError(f"{name} is never above 0: put the limit on {name.removeprefix('neg_')!r} instead.")
    is_error = metric.name != name or (metric.is_negated and not says_negated)
    if is_error and metric.standard and (high < 0 or -math.inf < low < 0):
        raise ValueError(f"The limit on {name!r} bounds an error, which is never below 0: give a positive max.")
    return Limit(name, f"test_{metric.name}", -1 if is_error else 1, low, high)


def _kind(trial: Trial) -> Hashable:
    """Return what tells the models and the alternatives of a space apart."""
    return frozenset((name, hasattr(value, "get_params") and type(value)) for name, value in trial.params.items())
