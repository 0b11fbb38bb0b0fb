"""Check a shortcut against cheap plain fits, on a few rows and up to three of the candidates that it fits together."""

import copy
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tuner_core.basics.values import is_count
from tuner_core.contracts.protocols import SharedFit
from tuner_core.model.building import seed_unset
from tuner_core.model.fitting import fit_parameters
from tuner_core.model.rows import Data, deep_copy, n_rows, spread_rows, take
from tuner_core.process.generators import GeneratorState
from tuner_core.sharing.faults import fault_note
from tuner_core.sharing.graph import GroupPlace, Node
from tuner_core.worker.builder import PartBuilder
from tuner_core.worker.separate_fit import SeparateFit

logger = logging.getLogger("tuner_core")

# The first try takes a tenth of the rows, within these bounds.
_FEWEST_ROWS = 60
_MOST_ROWS = 300
# To keep the fits cheap, the candidates get these sizes in turn, such as numbers of trees, and this `max_iter`.
_SIZES = (3, 2, 2)
_MAX_ITER = 10
_TOLERANCE = 1e-7  # A few rows round worse than many, and a real fault is far larger.


class Verdict(NamedTuple):
    """Whether a shortcut passed, and if not, what to tell the user."""

    passed: bool
    note: str = ""


class _Sample(NamedTuple):
    """What both the shortcut and the plain fits start from.

    Attributes
    ----------
    training : Data
        The rows to fit on.
    X_scored, X_training : array-like
        The rows to compare predictions on. `X_training` is a copy of the training rows, for a model that gives one
        answer for all of `X_scored`.
    generators : GeneratorState
        Where the global generators stand before each fit.
    """

    training: Data
    X_scored: Any
    X_training: Any
    generators: GeneratorState


class ShortcutCheck:
    """Fits a few candidates of a group both by its shortcut and plainly, and compares their predictions.

    A model that gives one answer for all rows, as under a heavy penalty, would agree with a faulty shortcut too. So a
    shortcut passes only once a plain fit tells some rows apart, or once all the rows have been used. Until then, the
    check is repeated on more rows.
    """

    def __init__(self, group: GroupPlace, nodes: Sequence[Node], builder: PartBuilder) -> None:
        self._group = group
        self._builder = builder
        self._size_parameter = getattr(group.shortcut, "size_parameter", None)
        self._nodes = self._choose_nodes(nodes)
        self._path = nodes[0].path

    def run(self, data: Data, rows_to_score: Callable[[], Any]) -> Verdict | None:
        """Return the verdict, or None if these candidates can't show whether the shortcut is right."""
        try:
            X_scored = rows_to_score()
        except Exception:  # The user's transformers may raise anything. The cell will meet that error itself.
            logger.debug("The check of a shortcut could not get the rows to score.", exc_info=True)
            X_scored = data.X

        generators = GeneratorState.now()
        try:
            for count in _row_counts(len(data)):
                verdict = self._try_on_rows(count, data, X_scored, generators)
                if verdict is not None:
                    return verdict
        finally:
            generators.restore()
        return None

    def _choose_nodes(self, nodes: Sequence[Node]) -> list[Node]:
        """Return the first node of the group, and up to two more that may reuse its fit."""
        first = nodes[0]
        chosen = [first]
        if any(self._size_parameter in node.params for node in nodes):
            chosen.append(first)  # It comes twice, and `_small_estimators` makes the second one smaller.

        # Relatives differ from the first node in more than size. They come in the shortcut's order, so the nearest is
        # the likeliest to reuse the first fit, and the farthest to need one of its own.
        first_params = self._params_but_size(first)
        relatives = [node for node in nodes if self._params_but_size(node) != first_params]
        if relatives:
            chosen.append(relatives[0])
        if len(relatives) > 1 and not self._size_parameter:
            chosen.append(relatives[-1])
        return chosen

    def _params_but_size(self, node: Node) -> str:
        params = {name: value for name, value in node.params.items() if name != self._size_parameter}
        return repr(params)

    def _try_on_rows(self, count: int, data: Data, X_scored: Any, generators: GeneratorState) -> Verdict | None:
        """Return the verdict with `count` rows to fit on and as many to score, or None if they show nothing."""
        try:
            training = data.take(spread_rows(data.y, len(data), count))
            scored_rows = spread_rows(y=None, total=n_rows(X_scored) or 0, count=count)
            sample = _Sample(training, take(X_scored, scored_rows), deep_copy(training.X), generators)
            return self._compare(sample, has_all_rows=count == len(data))
        except Exception:  # The estimator itself may raise anything, as when these rows are too few.
            logger.debug("The check of a shortcut failed on %d rows.", count, exc_info=True)
            return None

    def _compare(self, sample: _Sample, has_all_rows: bool) -> Verdict | None:
        try:
            # The shortcut's generator stays open during the comparison, as it does while its fits are scored.
            fits = self._start_shortcut(sample)
            shared_fits = {}
            for position in range(len(self._nodes)):
                if shared := next(fits):  # The shortcut yields None for a candidate that it leaves to a plain fit.
                    shared_fits[position] = shared

            required = self._positions_to_compare(shared_fits)
            if not required:
                return None
            difference, is_conclusive = self._find_difference(sample, shared_fits, required)
        except Exception as error:  # A plugin may raise anything, and the verdict reports it.
            # It is the shortcut's fault only if plain fits work. If one raises too, these rows give no verdict.
            for estimator in self._small_estimators():
                self._fit_plainly(estimator, sample)
            return Verdict(False, fault_note(self._group.name, error))

        if difference:
            note = (
                f"The {self._group.name} is dropped, as it disagrees with a plain fit: {difference}. "
                "Its candidates are fitted plainly, so the scores are right."
            )
            return Verdict(False, note)
        if is_conclusive or has_all_rows:
            return Verdict(True)
        return None

    def _start_shortcut(self, sample: _Sample) -> Iterator[SharedFit | None]:
        estimators = self._small_estimators()
        data = sample.training.copy()
        params = fit_parameters(estimators, data, self._path)
        sample.generators.restore()
        # A copy is used, so that whatever the shortcut remembers is of real work alone.
        shortcut = copy.copy(self._group.shortcut)
        return iter(shortcut.fit(estimators, data.X, data.y, **params))

    def _positions_to_compare(self, shared_fits: dict[int, SharedFit]) -> list[int]:
        """Return the positions of the fits that must be compared: those that reused another fit, and the last.

        The first position is left out, unless there is only one candidate.
        """
        is_alone = len(self._nodes) == 1
        later = [position for position in shared_fits if position > 0 or is_alone]
        required = []
        for position in later:
            has_reused_a_fit = not shared_fits[position].fitted
            if has_reused_a_fit or position == later[-1]:
                required.append(position)
        return required

    def _find_difference(
        self, sample: _Sample, shared_fits: dict[int, SharedFit], required: list[int]
    ) -> tuple[str | None, bool]:
        """Return the first difference from a plain fit, if any, and whether a plain fit has told some rows apart.

        The fits at the `required` positions are always compared, and the others only until one tells rows apart.
        """
        estimators = self._small_estimators()
        optional = [position for position in shared_fits if position not in required]
        is_conclusive = False
        for position in required + optional:
            if is_conclusive and position in optional:
                break
            plain_fit, X_told_apart = self._fit_plainly(estimators[position], sample)
            if X_told_apart is None:
                X = sample.X_scored
            else:
                X = X_told_apart
                is_conclusive = True
            if difference := plain_fit.difference(shared_fits[position], X, _TOLERANCE):
                return difference, is_conclusive
        return None, is_conclusive

    def _fit_plainly(self, estimator: Any, sample: _Sample) -> tuple[SeparateFit, Any]:
        """Return a plain fit, and rows that it tells apart. The rows are None if it gives one answer for all."""
        data = sample.training
        sample.generators.restore()
        params = fit_parameters([estimator], data, self._path)
        plain_fit = SeparateFit(estimator, data.X, data.y, params)

        # A narrow kernel tells apart only the rows that it was trained on.
        for X in (sample.X_scored, sample.X_training):
            if plain_fit.tells_apart(X):
                return plain_fit, X
        return plain_fit, None

    def _small_estimators(self) -> list[Any]:
        """Return the chosen candidates, seeded and made small."""
        estimators = [self._builder.build(node) for node in self._nodes]
        may_cut_iterations = self._size_parameter != "max_iter" and _have_same_high_max_iter(estimators)
        for estimator, size in zip(estimators, _SIZES, strict=False):
            seed_unset(estimator, 0)
            if self._size_parameter:
                estimator.set_params(**{self._size_parameter: size})
            if may_cut_iterations:
                estimator.set_params(max_iter=_MAX_ITER)
        return estimators


def _have_same_high_max_iter(estimators: Sequence[Any]) -> bool:
    limits = [getattr(estimator, "max_iter", None) for estimator in estimators]
    return is_count(limits[0], least=_MAX_ITER) and len(set(limits)) == 1


def _row_counts(total: int) -> Iterator[int]:
    """Yield how many rows to try in turn: a few, then four times as many each time, and at last all of them."""
    count = min(max(total // 10, _FEWEST_ROWS), _MOST_ROWS)
    while count < total:
        yield count
        count *= 4
    yield total
