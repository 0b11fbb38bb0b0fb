"""Bounds that the winner must keep, for `limits=`."""

import difflib
import logging
import math
import warnings
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

from tuner_core import Feature, Finding, Holdout, Limit, Metric, Needs, Result, Search, Trial, compare_trials

logger = logging.getLogger("tuner_core")

_TIMES = ("fit_time", "score_time")


class Limits(Feature):
    """Keeps trials that break a limit from winning.

    A limit holds for a trial's mean over the folds, but a limit on the model's size holds for the final model,
    which is fitted on more rows than a fold has and so may be larger. A trial's *growth* is the size of its final
    model divided by the mean size of its folds' models.

    Only a refit shows the growth, so few trials are measured. During the search, the leading trial is measured now and
    then, and other trials of the same model are taken to grow alike. After the search, the trial that would win is
    measured. If it is too large, the next best is measured, and so on until one keeps the limit.
    """

    order = 10

    def __init__(self) -> None:
        self._limits: list[Limit] = []
        self._size_limits: list[tuple[Limit, Metric]] = []
        self._needs = Needs()
        self._measured: set[Trial] = set()
        self._growths_by_kind: dict[Hashable, list[float]] = {}  # Each list has a factor for each size limit.
        self._n_batches = 0

    def scorers(self, options: Any, chosen: Collection[str], offered: Collection[str]) -> Iterator[str]:
        """Ask for the metrics that only a limit names."""
        if not options.limits:
            return
        for name, bounds in options.limits.items():
            _read_bounds(name, bounds)  # This raises an error if they are malformed.
            if name not in _TIMES:
                yield _metric_name(name, chosen, offered)

    def prepare(self, search: Search, needs: Needs) -> None:
        """Turn the option into bounds on the columns that trials record."""
        self._needs = needs  # A later feature may still set `needs.decision`, as the threshold does.
        if not search.options.limits:
            return

        metrics = {metric.name: metric for metric in search.metrics}
        for name, bounds in search.options.limits.items():
            low, high = _read_bounds(name, bounds)
            if name in _TIMES:
                self._limits.append(Limit(name, column=name, sign=1, low=low, high=high))
                needs.shares_work = False  # Shared work has only estimated times.
                continue
            metric = metrics[_metric_name(name, chosen=metrics, offered=())]
            _refuse_without_positive_class(metric, search)
            limit = _limit_on_metric(metric, name, low, high)
            self._limits.append(limit)
            if metric.measures_model and search.options.refit:
                self._size_limits.append((limit, metric))
        needs.limits += self._limits

    def watch(self, search: Search, trials: Sequence[Trial]) -> None:
        """After batches 1, 2, 4 and so on, measure the leader, so that the search leaves room for growth."""
        self._n_batches += 1
        is_power_of_two = self._n_batches.bit_count() == 1
        if not self._size_limits or not is_power_of_two:
            return

        on_all_rows = (trial for trial in _most_promising_first(trials) if trial.fraction == 1)
        leader = next(on_all_rows, None)
        if leader is None or leader in self._measured:
            return
        self._measure(search, leader, trials)
        if leader.status != "complete":  # Its mean, its best fold and its rounds may yet change.
            self._measured.remove(leader)

    def revise(self, search: Search, trials: Sequence[Trial]) -> bool:
        """Measure the final model of the trial that would win. Return False if there is nothing new to measure."""
        if not self._size_limits:
            return False
        self._estimate_growths(trials)
        winner = _would_win(search, trials)
        if winner is None or winner in self._measured:
            return False
        self._measure(search, winner, trials)
        return True

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Name each limit that the winner kept in the folds, and that the final model breaks in the test."""
        for limit in self._limits:
            metric_name = limit.column.removeprefix("test_")
            value = limit.sign * result.test_scores.get(metric_name, math.nan)
            if value < limit.low or value > limit.high:  # Neither holds for NaN, which stands for no test score.
                message = (
                    f"The final model, fitted on more rows and scored on others, has a {limit.name} of {value:.6g} in "
                    "the test. That is outside the limit, so tighten it for a margin and search again."
                )
                yield Finding("limits", message)

    def _measure(self, search: Search, trial: Trial, trials: Sequence[Trial]) -> None:
        """Find a trial's growth for each size limit, and bring the estimates for the other `trials` up to date."""
        # The user's model may warn, or raise anything. If the trial wins, the real refit will show that.
        try:
            with warnings.catch_warnings(action="ignore"):
                self._refit_and_note_growths(search, trial)
        except Exception:
            logger.debug("A trial's final model couldn't be measured for a limit on its size.", exc_info=True)

        # The trial joins the measured ones only afterwards, so that this call writes its own growth too.
        self._estimate_growths(trials)
        self._measured.add(trial)

    def _refit_and_note_growths(self, search: Search, trial: Trial) -> None:
        model = search.refit(trial)
        decision = self._needs.decision
        if decision:  # The wrapper for a threshold adds to the size. The threshold itself isn't known yet.
            X, _ = search.some_rows(count=2, trial=trial)
            any_threshold = 0.5
            model = decision.wrap(any_threshold, model, X)

        growths = []
        for limit, metric in self._size_limits:
            final_size = metric.scorer(model, search.X, search.y)
            growth = final_size / trial.mean(limit.column)
            limit.usual_growth = growth  # This stands in for trials that `_estimate_growths` hasn't seen yet.
            growths.append(growth)
        self._growths_by_kind[_kind(trial)] = growths

    def _estimate_growths(self, trials: Sequence[Trial]) -> None:
        """Give each unmeasured trial the growth that was last measured for its kind, or 1 if none was."""
        no_growth = [1.0] * len(self._size_limits)
        for trial in trials:
            if trial in self._measured:
                continue
            growths = self._growths_by_kind.get(_kind(trial), no_growth)
            for (limit, _), growth in zip(self._size_limits, growths, strict=True):
                limit.growth[trial.number] = growth


def _would_win(search: Search, trials: Sequence[Trial]) -> Trial | None:
    """Return the trial that would be refitted if the search ended now."""
    within_limits = []
    for trial in trials:
        if trial.has_begun and trial.status != "failed" and trial.is_within_limits:
            within_limits.append(trial)
    complete = [trial for trial in within_limits if trial.status == "complete"]
    if complete:
        return search.select(complete)

    # Without a complete trial, the leader is refitted.
    for trial in _most_promising_first(trials):
        if trial in within_limits:
            return trial
    return None


def _most_promising_first(trials: Sequence[Trial]) -> list[Trial]:
    """Return the best trial of each family, from best to worst. Failed trials are left out."""
    evidence = compare_trials(trials)
    order = (-evidence.scores).argsort(kind="stable")
    ranked = [evidence.trials[index] for index in order]
    return [trial for trial in ranked if trial.status != "failed"]


def _kind(trial: Trial) -> Hashable:
    """Return a key that is equal for trials with the same parameter names, and the same classes of estimator."""
    names_and_classes = []
    for name, value in trial.params.items():
        estimator_class = type(value) if hasattr(value, "get_params") else None
        names_and_classes.append((name, estimator_class))
    return frozenset(names_and_classes)


def _read_bounds(name: Any, bounds: Any) -> tuple[float, float]:
    """Return the lowest and the highest value that a limit such as `{"min": 0.9}` allows."""
    if not _are_valid_bounds(bounds):
        raise ValueError(
            f'The limit on {name!r} must be like {{"min": 0.9}} or {{"max": 20000}}, not {bounds!r:.80}. '
            "Sizes are in bytes, and times in seconds."
        )
    low = float(bounds.get("min", -math.inf))
    high = float(bounds.get("max", math.inf))
    if low > high:
        raise ValueError(f"The limit on {name!r} has a min above its max: swap them.")
    return low, high


def _are_valid_bounds(bounds: Any) -> bool:
    if not isinstance(bounds, Mapping) or not bounds:
        return False
    has_known_keys = bounds.keys() <= {"min", "max"}
    return has_known_keys and all(map(_is_number, bounds.values()))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)


def _metric_name(name: str, chosen: Collection[str], offered: Collection[str]) -> str:
    """Return the full name of the metric that a limit is on. An error may be named without its "neg_".

    It is looked for among the metrics that the user has `chosen`, and then among all that are `offered`.
    """
    for metric_names in chosen, offered:
        for full_name in name, f"neg_{name}":
            if full_name in metric_names:
                return full_name
    raise ValueError(_unknown_metric_message(name, [*chosen, *offered]))


def _unknown_metric_message(name: str, metric_names: Sequence[str]) -> str:
    short_names = sorted({full_name.removeprefix("neg_") for full_name in metric_names})
    known_names = [*short_names, *_TIMES]

    typed = str(name).strip().lower()
    suggestions = difflib.get_close_matches(typed, known_names, n=1)
    if not suggestions:
        suggestions = [short_name for short_name in short_names if short_name.endswith(typed)]
    hint = f" Did you mean {suggestions[0]!r}?" if suggestions else ""
    return f"Unknown metric in limits: {name!r}.{hint} Known: {', '.join(sorted(known_names))}."


def _refuse_without_positive_class(metric: Metric, search: Search) -> None:
    """Refuse a limit that no trial could keep, because its metric scores the class 1 and there is none."""
    if search.classes is None or metric.standard not in ("f1", "precision", "recall"):
        return
    labels = search.classes.tolist()
    if len(labels) == 2 and 1 not in labels:
        raise ValueError(
            f"The limit on {metric.name!r} needs to know which of {labels!r:.80} is the positive class. Make scoring "
            f"a dict, and add {metric.name!r}: make_scorer({metric.name}_score, pos_label=...) to it."
        )


def _limit_on_metric(metric: Metric, name: str, low: float, high: float) -> Limit:
    """Return a limit on a metric, which the user has called `name`.

    A bound is meant as the summary shows it, where an error has its natural sign: `{"log_loss": {"max": 0.3}}` bounds
    the scores of "neg_log_loss" times -1. Only under a name that begins with "neg_" are the scores bounded as they are.
    """
    name_says_negated = name.startswith("neg_")
    has_positive_bound = low > 0 or 0 < high < math.inf
    if name_says_negated and metric.name == name and has_positive_bound:
        raise ValueError(f"{name} is never above 0: put the limit on {name.removeprefix('neg_')!r} instead.")

    name_lacks_prefix = metric.name != name
    bounds_an_error = name_lacks_prefix or (metric.is_negated and not name_says_negated)
    has_negative_bound = high < 0 or -math.inf < low < 0
    is_from_scikit_learn = bool(metric.standard)
    if bounds_an_error and is_from_scikit_learn and has_negative_bound:
        raise ValueError(f"The limit on {name!r} bounds an error, which is never below 0: give a positive max.")

    sign = -1 if bounds_an_error else 1
    return Limit(name, f"test_{metric.name}", sign, low, high)
