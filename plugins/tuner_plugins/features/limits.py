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

    That is fitted on more rows, so sizes are first scaled by the rows. At the end, winners are measured until one fits.
    """

    order = 10

    def __init__(self) -> None:
        self._limits: list[Limit] = []
        self._sizes: list[tuple[Limit, Metric]] = []
        self._needs = Needs()
        self._measured: set[Trial] = set()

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
                limit.usual_growth = _growth_of_rows(search)
                self._sizes.append((limit, metric))
        needs.limits += self._limits
        self._needs = needs  # a later feature may add a decision

    def revise(self, search: Search, trials: Sequence[Trial]) -> bool:
        """Measure the final model of the trial that would win, unless that has been done."""
        trial = self._likely_winner(search, trials) if self._sizes else None
        if trial is None or trial in self._measured:
            return False
        factors = self._measure(search, trial)
        for (limit, _), factor in zip(self._sizes, factors, strict=True):
            for other in trials:
                if other not in self._measured and _kind(other) == _kind(trial):
                    limit.growth[other.number] = factor
        self._measured.add(trial)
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

    def _likely_winner(self, search: Search, trials: Sequence[Trial]) -> Trial | None:
        """Return the winner, given that a kind of model which hasn't been measured may not grow at all."""
        measured_kinds = set(map(_kind, self._measured))

        def may_win(trial: Trial) -> bool:
            if _kind(trial) in measured_kinds or not trial.excess:
                return not trial.excess
            return all(limit.low <= limit.sign * trial.mean(limit.column) <= limit.high for limit in self._limits)

        scored = [trial for trial in trials if trial.fraction and trial.status != "failed" and may_win(trial)]
        if complete := [trial for trial in scored if trial.status == "complete"]:
            return search.select(complete)
        # The time ran out, or those that are complete have proved too large.
        evidence = compare_trials([trial for trial in trials if trial.status != "failed"])
        leaders = (evidence.trials[place] for place in (-evidence.scores).argsort(kind="stable"))
        return next((trial for trial in leaders if may_win(trial)), None)

    def _measure(self, search: Search, trial: Trial) -> list[float]:
        """Return the factor by which a trial's final model exceeds its folds', for each limit on the size."""
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # both are for the real refit to tell
            model = search.refit(trial)
            if decision := self._needs.decision:
                model = decision.wrap(0.5, model, search.some_rows(2)[0])
            return [
                metric.scorer(model, search.X, search.y) / trial.mean(limit.column) for limit, metric in self._sizes
            ]
        return [1.0] * len(self._sizes)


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
    nearest = difflib.get_close_matches(str(name).strip().lower(), [*known, *_TIMES], n=1)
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


def _growth_of_rows(search: Search) -> float:
    if search.options.refit == "best-fold":
        return 1.0
    n_rows = 1 + max(int(side.max()) for split in search.splits for side in split)
    return n_rows * len(search.splits) / sum(len(train) for train, _ in search.splits)


def _kind(trial: Trial) -> Hashable:
    """Return what tells the models and the alternatives of a space apart."""
    return frozenset((name, hasattr(value, "get_params") and type(value)) for name, value in trial.params.items())
