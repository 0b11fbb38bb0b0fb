"""The recommended plan's scheduler: one fold per candidate, and a different fold for each batch."""

from collections.abc import Sequence

from tuner_core import Evaluate, Shape, Trial, compare_trials
from tuner_plugins.samplers.batches import LAST_BATCH
from tuner_plugins.schedulers.selection import best_families, until_one_completes

_FOLD_SETS = 5  # With more folds than this, each says less, so they are taken several at a time.
_RECENT_TRIALS = 10_000  # The use of each fold is counted over no more trials than this, which bounds a batch's cost.
_SHARE_KEPT = 0.55  # In the final race, about this share of the families goes on after each set of folds.


class Rotate:
    """Screens each batch on the next fold in turn, then races the last batch and the best of the others.

    A sampler that models folds thus learns about every fold, for one fit per candidate.
    """

    def count(self, shape: Shape) -> int:
        """Return roughly how many fits to expect: a set of folds for each trial, and then the race's further sets."""
        fold_sets = _fold_sets(shape)
        n_racing = 0
        for n_seen in range(1, len(fold_sets)):
            n_racing += _n_left(shape, n_seen) + 2  # The 2 is a rough margin.
        return (shape.n_trials + n_racing) * shape.n_splits // len(fold_sets)

    def screen(self, batch: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Score the batch on the fold that has been used least."""
        folds = _least_used_folds(batch, history, shape)
        means = evaluate(batch, folds).mean(axis=1)
        leaders = best_families(batch, means, count=1)
        if not leaders or any(trial.status == "complete" for trial in history):
            return

        # No trial is complete yet. A complete trial shows which folds are easier, and is a result to fall back on.
        best_family = [trial for trial in leaders if trial.family == leaders[0].family]
        evaluate(best_family, range(shape.n_splits))

    def finish(self, candidates: Sequence[Trial], evaluate: Evaluate, history: Sequence[Trial], shape: Shape) -> None:
        """Run the final race, beginning with the fold that the last batch has had."""
        # A trial that has only been screened counts as "dropped" until it has had every fold.
        dropped = [trial for trial in candidates if trial.status == "dropped"]
        for unfinished in until_one_completes(dropped):
            entrants = _choose_entrants(unfinished, history, shape)
            _race(entrants, evaluate, shape)


def _choose_entrants(trials: Sequence[Trial], history: Sequence[Trial], shape: Shape) -> list[Trial]:
    """Return the trials of the last batch, and those of the best other families."""
    evidence = compare_trials(history)
    score_by_family = {}
    for trial, score in zip(evidence.trials, evidence.scores, strict=True):
        score_by_family[trial.family] = score

    families = list(dict.fromkeys(trial.family for trial in trials))
    last_batch = families[-LAST_BATCH:]
    others = sorted(families[:-LAST_BATCH], key=lambda family: -score_by_family[family])
    ranking = last_batch + others
    chosen = set(ranking[: _n_entrants(shape)])
    return [trial for trial in trials if trial.family in chosen]


def _race(trials: list[Trial], evaluate: Evaluate, shape: Shape) -> None:
    """Give the trials one set of folds after another, and drop the worst after each."""
    # The folds that the latest trial has had come first, because the last batch needs no more fits for those.
    latest = trials[-1]
    first_set, *later_sets = sorted(_fold_sets(shape), key=lambda folds: not latest.has(folds[0], fraction=1))

    folds = list(first_set)
    for n_seen, next_set in enumerate(later_sets, 1):
        means = evaluate(trials, folds).mean(axis=1)
        trials = best_families(trials, means, _n_left(shape, n_seen))
        folds += next_set
    evaluate(trials, folds)


def _least_used_folds(batch: Sequence[Trial], history: Sequence[Trial], shape: Shape) -> range:
    """Return the set of folds on which the fewest trials have been scored."""
    recent = [trial for trial in history[-_RECENT_TRIALS:] if not trial.is_free]
    uses = {}
    for folds in _fold_sets(shape):
        uses[folds] = sum(trial.has(folds[0], fraction=1) for trial in recent)

    # Workers may begin this batch speculatively, before the previous one is scored. The previous batch will get the
    # folds that are now the least used, so its waiting trials are counted as uses of those folds.
    earlier = set(recent).difference(batch)
    n_waiting = sum(not trial.has_begun for trial in earlier)
    least_used = min(uses, key=uses.__getitem__)
    uses[least_used] += n_waiting
    return min(uses, key=uses.__getitem__)


def _fold_sets(shape: Shape) -> list[range]:
    """Divide the folds into up to five sets. Ten folds give (0, 5), (1, 6) and so on."""
    n_sets = min(_FOLD_SETS, shape.n_splits)
    return [range(first, shape.n_splits, _FOLD_SETS) for first in range(n_sets)]


def _n_entrants(shape: Shape) -> int:
    """Return how many families enter the final race: a sixth of the budget, and at least six."""
    # The search needs `shape.n_finalists` complete trials, as for an ensemble, so the race starts with more than that.
    return max(6, shape.n_trials // 6, shape.n_finalists + 1)


def _n_left(shape: Shape, n_seen: int) -> int:
    """Return how many families go on after `n_seen` sets of folds. The 1.2 makes the first cut keep two thirds."""
    n_left = round(1.2 * _n_entrants(shape) * _SHARE_KEPT**n_seen)
    return max(2, shape.n_finalists, n_left)
