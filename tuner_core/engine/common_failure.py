"""Notice that every candidate fails in the same way, so that the search can end before it has tried them all."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tuner_core.engine.history import History
from tuner_core.space.flat import FlatView
from tuner_core.space.space import Params, Space
from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Trial

_FAILURES_TO_SUSPECT = 2
_FAILURES_TO_END = 10
_FEW_VALUES = 20  # If a numeric parameter has no more values than this, each of them is tried.


class AllFail(BaseException):
    """Ends the search. It isn't an Exception, so that it passes through a scheduler's code."""


class CommonFailure:
    """Follows the folds on which every fit so far has raised the same error.

    It counts only the failures of trials that a sampler proposed. It changes only the order in which the cells of a
    round run, so a search that goes on has the result that it would have had anyway.
    """

    def __init__(self, space: Space, history: History) -> None:
        self._view = FlatView(space)
        self._history = history
        self._failed: dict[int, list[Trial]] = defaultdict(list)  # By split.
        self._errors: dict[int, str] = {}  # By split.
        self._scored_splits: set[int] = set()
        self._scored_trials: set[Trial] = set()
        self._errors_differ = False

    def add_outcome(self, trial: Trial, outcome: Outcome, fraction: float) -> None:
        """Take note of an outcome."""
        split = outcome.split
        if outcome.error is None:
            self._scored_splits.add(split)
            self._scored_trials.add(trial)
            self._failed.pop(split, None)
            return
        was_proposed = trial.number >= self._history.n_starts and not trial.is_free  # `start_from` has the first few.
        if split in self._scored_splits or not was_proposed:
            return
        if fraction < 1:  # The error may go away with more rows, which a halving scheduler goes on to try.
            return

        error = _without_traceback(outcome.error)
        first_error = self._errors.setdefault(split, error)
        # A crash or a timeout reads the same whatever its cause, and a cheaper candidate may escape it.
        if error != first_error or outcome.cause in ("crash", "timeout"):
            self._errors_differ = True
        self._failed[split].append(trial)

    def splits_to_check(self, splits: Sequence[int]) -> Sequence[int]:
        """Return the splits of a round on which its `representatives` should run first. Usually there are none."""
        if self._errors_differ:
            return []
        for split in splits:
            if len(self._failed.get(split, ())) >= _FAILURES_TO_SUSPECT:
                # If other folds give scores, they must run too, to show that the fault lies with this fold.
                return splits if self._scored_trials else [split]
        return []

    def representatives(self, trials: Sequence[Trial]) -> list[Trial]:
        """Return a few of a round's trials that are unlike one another, and so stand for all of them."""
        flat_params = self._flat_params(trials)
        chosen = self._first_with_each_value(flat_params) | self._extremes(flat_params)

        # If those are too few, more are taken at even steps, because the neighbours in a grid are much alike.
        proposed = list(flat_params)
        step = max(1, len(proposed) // _FAILURES_TO_END)
        for trial in proposed[::step]:
            if len(chosen) < _FAILURES_TO_END:
                chosen.add(trial)
        return [trial for trial in trials if trial in chosen]

    def is_certain(self) -> bool:
        """Tell whether enough candidates have failed alike, in every combination of the non-numeric values."""
        failed: set[Trial] = set()
        for trials in self._failed.values():
            failed.update(trials)
        # Once any trial has a score, only those that score on one fold and fail on another show a fold to be at fault.
        if self._scored_trials:
            failed &= self._scored_trials
        if self._errors_differ or len(failed) < _FAILURES_TO_END:
            return False

        tried = {self._combination(params) for params in self._flat_params(failed).values()}
        n_combinations = 0.0
        for alternative in self._view.space.alternatives:
            sizes = [dimension.size for dimension in alternative.values() if not dimension.numeric]
            n_combinations += math.prod(sizes)
        return len(tried) >= n_combinations

    def _flat_params(self, trials: Iterable[Trial]) -> dict[Trial, Params]:
        """Return the parameters of the trials that a sampler proposed, in the flat form that `FlatView` gives."""
        flat_params = {}
        for trial in trials:
            params = self._view.flattened(trial.params)
            if not trial.is_free and params in self._view.space:
                flat_params[trial] = params
        return flat_params

    def _alternative_index(self, params: Params) -> int:
        """Return which of the space's alternatives holds some parameters. Those from `_flat_params` all have one."""
        return self._view.space.alternative_of(params) or 0

    def _numbers(self, params: Params) -> dict[tuple[int, str], float]:
        """Return the values of the numeric parameters, by their alternative of the space and their name."""
        index = self._alternative_index(params)
        alternative = self._view.space.alternatives[index]
        return {(index, name): value for name, value in params.items() if alternative[name].numeric}

    def _combination(self, params: Params) -> tuple[int, str]:
        """Return a key for the alternative of the space, and the values that aren't numbers."""
        index = self._alternative_index(params)
        numbers = self._numbers(params)
        others = {name: value for name, value in params.items() if (index, name) not in numbers}
        return index, self._view.space.key(others)

    def _first_with_each_value(self, flat_params: dict[Trial, Params]) -> set[Trial]:
        """Return the first trial with each combination, and with each value of a numeric parameter that has few."""
        first: dict[tuple[object, ...], Trial] = {}
        for trial, params in flat_params.items():
            first.setdefault(self._combination(params), trial)
            for (index, name), value in self._numbers(params).items():
                dimension = self._view.space.alternatives[index][name]
                if dimension.size <= _FEW_VALUES:
                    first.setdefault((index, name, value), trial)
        return set(first.values())

    def _extremes(self, flat_params: dict[Trial, Params]) -> set[Trial]:
        """Return the trials with the lowest and the highest value of each numeric parameter."""
        values_by_parameter: dict[tuple[int, str], dict[Trial, float]] = defaultdict(dict)
        for trial, params in flat_params.items():
            for parameter, value in self._numbers(params).items():
                values_by_parameter[parameter][trial] = value
        extremes = set()
        for values in values_by_parameter.values():
            extremes.add(min(values, key=values.__getitem__))
            extremes.add(max(values, key=values.__getitem__))
        return extremes


def _without_traceback(error: str) -> str:
    lines = [line for line in error.splitlines() if not line.startswith(" ")]
    return "\n".join(lines)
