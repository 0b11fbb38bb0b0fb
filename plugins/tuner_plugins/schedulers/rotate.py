"""The recommended plan's scheduler: one fold per candidate, and another fold for each batch."""

from collections.abc import Sequence

from tuner_core import Evaluate, Shape, Trial, compare_trials
from tuner_plugins.batches import LAST_BATCH
from tuner_plugins.schedulers.cuts import best_families, until_one_completes

_FOLD_SETS = 5  # more folds than this are taken several at a time, as each then says less
_RECENT = 10_000  # trials by which the use of each fold is counted, so that a batch's cost has a bound


class Rotate:
    """Screens each batch on the next fold in turn, then races the last batch and the best of the others.

    A sampler that models folds thus learns of all of them, for one fit per candidate.
    """

    def count(self, shape: Shape) -> int:
        """Return the fits to expect."""
        fold_sets = _fold_sets(shape)
        racing = sum(_places(shape, turn) + 2 for turn in range(1, len(fold_sets)))
        return (shape.n_trials + racing) * shape.n_splits // len(fold_sets)

    def screen(self, batch: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Score the batch on the fold that has been used least."""
        folds = _least_used(batch, history, shape)
        leaders = best_families(batch, evaluate(batch, folds).mean(axis=1), 1)
        # One trial on all folds shows how they differ in ease, and is a result to fall back on.
        if leaders and not any(trial.status == "complete" for trial in history):
            evaluate([trial for trial in leaders if trial.family == leaders[0].family], range(shape.n_splits))

    def finish(self, candidates: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Race the finalists, beginning with the fold that the last batch has had."""
        for unfinished in until_one_completes([trial for trial in candidates if trial.status == "dropped"]):
            families = list(dict.fromkeys(trial.family for trial in unfinished))
            evidence = compare_trials(history)
            merit = {trial.family: score for trial, score in zip(evidence.trials, evidence.scores, strict=True)}
            order = families[-LAST_BATCH:] + sorted(families[:-LAST_BATCH], key=lambda family: -merit[family])
            finalists = set(order[: _finalists(shape)])
            field = [trial for trial in unfinished if trial.family in finalists]
            first, *later = sorted(_fold_sets(shape), key=lambda folds: not field[-1].has(folds[0], 1))
            folds = list(first)
            for turn, more in enumerate(later, 1):
                field = best_families(field, evaluate(field, folds).mean(axis=1), _places(shape, turn))
                folds += more
            evaluate(field, folds)


def _least_used(batch: Sequence[Trial], history: Sequence[Trial], shape: Shape) -> range:
    recent = [trial for trial in history[-_RECENT:] if not trial.is_free]
    uses = {folds: sum(trial.has(folds[0], 1) for trial in recent) for folds in _fold_sets(shape)}
    # Workers may begin this batch early, while the one before it has yet to get what is now the least used.
    n_waiting = sum(not trial.fraction for trial in set(recent).difference(batch))
    uses[min(uses, key=uses.__getitem__)] += n_waiting
    return min(uses, key=uses.__getitem__)


def _fold_sets(shape: Shape) -> list[range]:
    return [range(first, shape.n_splits, _FOLD_SETS) for first in range(min(_FOLD_SETS, shape.n_splits))]


def _finalists(shape: Shape) -> int:
    return max(6, shape.n_trials // 6, shape.n_finalists + 1)


def _places(shape: Shape, turn: int) -> int:
    return max(2, shape.n_finalists, round(1.2 * _finalists(shape) * 0.55**turn))
