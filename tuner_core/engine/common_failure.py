"""Notice that every candidate fails in the same way, so that the search can end before it has tried them all."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tuner_core.outcomes import Outcome
from tuner_core.space.dimensions import Choice, Dimension
from tuner_core.space.space import Params, Space
from tuner_core.trials import Trial

_LEAST_FAILURES = 6  # candidates, unless the space has fewer
_FEW_VALUES = 8  # Up to this many numbers must each have failed, as words and objects must.
_END = 0.25  # the share of a longer range that counts as one of its ends

Region = tuple[int, str, str]  # an alternative of the space, a parameter, and a value or an end of its range


class AllFail(BaseException):
    """Ends the search. It isn't an Exception, so that it passes through a scheduler's code."""


class CommonFailure:
    """Follows the folds on which every fit so far has raised the very same error.

    It is taken for every candidate's error once it has been met in each region of the space.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        self._errors: dict[int, str] = {}
        self._failed: dict[int, list[Trial]] = defaultdict(list)
        self._cleared: set[int] = set()
        self._has_scores = False

    def hear(self, trial: Trial, outcome: Outcome, fraction: float) -> None:
        """Take note of an outcome."""
        if fraction < 1 or outcome.split in self._cleared:
            return
        # A crash or a timeout says the same whatever its cause, and a cheaper candidate may escape it.
        is_raised = outcome.error is not None and outcome.cause not in ("crash", "timeout")
        if is_raised and self._errors.setdefault(outcome.split, str(outcome.error)) == outcome.error:
            self._failed[outcome.split].append(trial)
            return
        self._has_scores = True
        self._cleared.add(outcome.split)
        self._failed.pop(outcome.split, None)

    def may_be_on(self, splits: set[int]) -> bool:
        """Tell whether one of some folds has had nothing but one error."""
        return not splits.isdisjoint(self._failed)

    def unlike(self, trials: Sequence[Trial]) -> list[Trial]:
        """Return a few of some trials, which between them reach every region that all do."""
        step = max(1, len(trials) // _LEAST_FAILURES)
        chosen = list(trials[::step][:_LEAST_FAILURES])
        reached = {region for trial in chosen for region in self._regions_of(trial.params)}
        # The last of a grid has the highest value of each parameter.
        for trial in reversed(trials):
            regions = set(self._regions_of(trial.params))
            if not regions <= reached:
                chosen.append(trial)
                reached |= regions
        return chosen

    def is_certain(self, split: int) -> bool:
        """Tell whether a fold's error may be taken for that of all candidates."""
        if self._has_scores:
            # Then the fold itself must be at fault: a candidate that has failed on it has a score on another.
            failed = self._failed.get(split, [])
            if all(len(trial.failures()) == len(trial.splits) for trial in failed):
                return False
        else:
            failed = [trial for trials in self._failed.values() for trial in trials]
        reached = {region for trial in failed for region in self._regions_of(trial.params)}
        are_enough = len(set(failed)) >= min(_LEAST_FAILURES, self._space.size)
        return are_enough and reached.issuperset(self._all_regions())

    def _all_regions(self) -> Iterator[Region]:
        for index, alternative in enumerate(self._space.alternatives):
            yield index, "", ""
            for name, dimension in alternative.items():
                is_listed = _is_listed(dimension)
                values = dimension.grid(0) if is_listed else [dimension.decode(0), dimension.decode(1)]
                for value in values:
                    yield self._region(index, name, value)

    def _regions_of(self, params: Params) -> Iterator[Region]:
        index = self._space.alternative_of(params)
        if index is not None:
            yield index, "", ""
            for name, value in params.items():
                yield self._region(index, name, value)

    def _region(self, index: int, name: str, value: object) -> Region:
        dimension = self._space.alternatives[index][name]
        if _is_listed(dimension):
            return index, name, self._space.name_of(value)
        place = dimension.encode(value)
        if place < _END:
            return index, name, "low"
        return index, name, "high" if place > 1 - _END else "middle"


def _is_listed(dimension: Dimension) -> bool:
    return dimension.size <= _FEW_VALUES or (isinstance(dimension, Choice) and not dimension.numeric)
