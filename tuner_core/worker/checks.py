"""Check a shortcut against cheap plain fits: up to three candidates of a real group, on a few of its rows."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tuner_core.basics.values import is_count
from tuner_core.model.building import seed_unset
from tuner_core.model.fitting import fit_parameters
from tuner_core.model.rows import Data, fresh, n_rows, spread_rows, take
from tuner_core.process.generators import GeneratorState
from tuner_core.sharing.faults import fault_note
from tuner_core.sharing.graph import Node, ShortcutGroup
from tuner_core.worker.builder import PartBuilder
from tuner_core.worker.separate_fit import SeparateFit

_FEWEST_ROWS, _MOST_ROWS = 60, 300
_SIZES = (3, 2, 2)
_ITERATIONS = 10
_TOLERANCE = 1e-7  # a few rows round worse than many, and a real fault is far larger


class Verdict(NamedTuple):
    """Whether a shortcut passed, and if not, what to tell the user."""

    passed: bool
    note: str = ""


class Check:
    """A trial run of a group's shortcut."""

    def __init__(self, group: ShortcutGroup, nodes: Sequence[Node], builder: PartBuilder) -> None:
        self._group, self._builder = group, builder
        self._size = getattr(group.shortcut, "size_parameter", None)
        first = nodes[0]
        smaller = [first] if any(self._size in node.params for node in nodes) else []
        unlike = [node for node in nodes if self._apart_from_size(node) != self._apart_from_size(first)]
        # The nearest relative is the likeliest to lean on the first fit, and the farthest to need one of its own.
        self._nodes = [first, *smaller, *unlike[:1], *([] if self._size else unlike[1:][-1:])]

    def run(self, data: Data, to_score: Callable[[], Any]) -> Verdict | None:
        """Return the verdict, or None if these candidates can't show whether the shortcut is right."""
        X = data.X
        with suppress(Exception):  # the cell will meet that error itself
            X = to_score()
        generators = GeneratorState.now()
        try:
            for count in _row_counts(len(data)):
                with suppress(Exception):  # the estimator's own, as when these rows are too few
                    some = data.take(spread_rows(data.y, len(data), count))
                    others = take(X, spread_rows(None, n_rows(X) or 0, count))
                    if verdict := self._compare(some, others, generators, has_all_rows=count == len(data)):
                        return verdict
        finally:
            generators.restore()
        return None

    def _compare(self, data: Data, X: Any, generators: GeneratorState, has_all_rows: bool) -> Verdict | None:
        training = fresh(data.X)

        def separately(estimator: Any) -> tuple[SeparateFit, Any]:
            """Return a plain fit, and rows that it tells apart. A narrow kernel does so only for those it has seen."""
            generators.restore()
            fit = SeparateFit(estimator, data.X, data.y, fit_parameters([estimator], data, self._nodes[0].path))
            return fit, next((rows for rows in (X, training) if fit.tells_apart(rows)), None)

        difference, is_shown = None, False
        try:
            estimators, own = self._estimators(), data.copy()
            params = fit_parameters(estimators, own, self._nodes[0].path)
            generators.restore()
            # A copy, so that whatever the shortcut remembers is of real work alone.
            fits = iter(copy.copy(self._group.shortcut).fit(estimators, own.X, own.y, **params))
            given = {place: one for place in range(len(estimators)) if (one := next(fits))}
            # After the first fit, those that leaned on another are compared. So is the last, which may not have.
            later = [place for place in given if place or len(estimators) == 1]
            compared = [place for place in later if not given[place].fitted or place == later[-1]]
            if not compared:
                return None
            plain = self._estimators()
            # A model with one answer for all rows, as under a heavy penalty, hides faults. The others then stand in.
            for place in dict.fromkeys([*compared, *given]):
                if difference or (is_shown and place not in compared):
                    break
                fit, rows = separately(plain[place])
                difference = fit.difference(given[place], X if rows is None else rows, _TOLERANCE)
                is_shown |= rows is not None
        except Exception as error:
            for estimator in self._estimators():  # it is the shortcut's fault only if these work
                separately(estimator)
            return Verdict(False, fault_note(self._group.name, error))
        if difference:
            note = (
                f"The {self._group.name} is dropped, as it disagrees with a plain fit: {difference}. "
                "Its candidates are fitted plainly, so the scores are right."
            )
            return Verdict(False, note)
        return Verdict(True) if is_shown or has_all_rows else None

    def _estimators(self) -> list[Any]:
        """Return the candidates, seeded and made small."""
        estimators = [self._builder.build(node) for node in self._nodes]
        limits = [getattr(estimator, "max_iter", None) for estimator in estimators]
        for estimator, size in zip(estimators, _SIZES, strict=False):
            seed_unset(estimator, 0)
            if self._size:
                estimator.set_params(**{self._size: size})
            if self._size != "max_iter" and is_count(limits[0], _ITERATIONS) and len(set(limits)) == 1:
                estimator.set_params(max_iter=_ITERATIONS)
        return estimators

    def _apart_from_size(self, node: Node) -> str:
        return repr({name: value for name, value in node.params.items() if name != self._size})


def _row_counts(total: int) -> Iterator[int]:
    count = min(max(total // 10, _FEWEST_ROWS), _MOST_ROWS)
    while count < total:
        yield count
        count *= 4
    yield total
