"""Model-based search: fit a Gaussian process to the scores so far, and try where it expects a gain.

The scores come as `Evidence`, which has the best trial of each family, and allows for some folds being easier than
others. Its `merits` are those scores before any penalty for breaking the user's `limits`, such as one on a model's
size, and its `shares` are the weight that each fold has in each score. Further Gaussian processes estimate how likely
a point is to keep the limits. A trial's `excess` is how far it lies outside them, and is 0 within them.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from tuner_core import Evidence, Params, Space, Trial, compare_trials
from tuner_plugins.arguments import check_whole
from tuner_plugins.samplers.batches import LAST_BATCH, WIDE_BATCH, next_size, usual_size
from tuner_plugins.samplers.designs import Grid, LatinHypercube, new_candidates
from tuner_plugins.samplers.gaussian import Array, GaussianProcess
from tuner_plugins.samplers.unit_cube import allowed_points, draw_points, free_axes, model_inputs

_MOST_MODELLED = 200  # The model sees no more trials than this, which bounds its cost.
_LEAST_POINTS = 1000  # A batch is chosen among at least this many points.
# Scores tend to rise past a limit, so the plain probability of keeping it would lure trials outside. It is raised to
# this power.
_LIMIT_EXPONENT = 3
# A point is ruled out if its probability of keeping the limits is under this share of the highest. Otherwise it would
# be tried as soon as nothing within the limits promises a gain.
_LEAST_RELATIVE_PROBABILITY = 0.3


class Bayes:
    """Starts with a Latin hypercube, then proposes batches by expected improvement.

    Parameters
    ----------
    n_initial : int, optional
        The size of the start: by default 8 more than the number of dimensions, or two whole batches of a large budget.
    batch_size : int, optional
        Candidates per round: by default at least 4, and a fifteenth of a large budget.
    """

    _exploration = 1.0  # See `GaussianProcess.choose`.
    _extra_initial = 8

    def __init__(self, n_initial: int | None = None, batch_size: int | None = None) -> None:
        self.n_initial = None if n_initial is None else check_whole("n_initial", n_initial, 2)
        self.batch_size = None if batch_size is None else check_whole("batch_size", batch_size)

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterable[Params]:
        """Return the next batch."""
        evidence = compare_trials(history)
        n_initial = self.n_initial or space.n_dims + self._extra_initial
        n_missing = n_initial - len(evidence.trials)
        size = next_size(n, history, n_initial, n_missing, self.batch_size)

        if n_missing > 0 or np.ptp(evidence.scores) == 0:  # Equal scores give the model nothing to learn from.
            return LatinHypercube().propose(space, size, history, rng)
        return self._by_improvement(space, size, evidence, history, rng, is_last=n <= LAST_BATCH)

    def propose_ahead(
        self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator
    ) -> Iterable[Params]:
        """Return the next batch before the latest has scores, but only if the budget makes the batches wide."""
        if self.batch_size:
            return ()
        size = min(n, usual_size(n, history, n_initial=0))
        if size < WIDE_BATCH:
            return ()
        return self.propose(space, n, history, rng)

    def _by_improvement(
        self,
        space: Space,
        size: int,
        evidence: Evidence,
        history: Sequence[Trial],
        rng: np.random.Generator,
        is_last: bool,
    ) -> Iterable[Params]:
        """Fit a model to the evidence, draw many points, and return the `size` that promise the most improvement."""
        modelled = _subsample(evidence, rng)
        tried_points = np.array([space.encode(trial.params) for trial in modelled.trials])
        tried_inputs = model_inputs(space, tried_points)
        model = GaussianProcess(tried_inputs, _warp(modelled.merits), modelled.shares, rng)

        # Trials rank by how far they are outside the limits, and then by the model's mean, which leaves out noise.
        means = model.mean(tried_inputs)
        excess = np.array([trial.excess for trial in modelled.trials])
        ranking = np.lexsort([-means, excess])
        # While no trial keeps the limits, any point that does is an improvement.
        to_beat = means.min() if excess.all() else means[ranking[0]]

        n_points = max(_LEAST_POINTS, 8 * size)
        drawn_points = draw_points(space, tried_points[ranking], n_points, rng)
        if is_last:
            points = _points_for_last_batch(space, drawn_points, evidence, history)
        else:
            points = allowed_points(space, drawn_points)
        if len(points) == 0:
            return LatinHypercube().propose(space, size, history, rng)

        inputs = model_inputs(space, points)
        probabilities = _probabilities_within_limits(modelled, tried_inputs, inputs, rng) ** _LIMIT_EXPONENT
        n_picks = 3 * size  # Some picks may decode to candidates that have been tried.
        picks = model.choose(inputs, n_picks, self._exploration, to_beat, probabilities)
        picked_points = (points[pick] for pick in picks)
        return new_candidates(picked_points, space, size, history, rng)


class GridOrBayes(Bayes):
    """The whole space if the budget covers it, else `Bayes`."""

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterable[Params]:
        """Return the next batch."""
        n_tried = sum(trial.number >= 0 for trial in history)  # The trials of other searches have negative numbers.
        if space.size <= n + n_tried:
            return Grid().propose(space, n, history, rng)
        return super().propose(space, n, history, rng)


def _subsample(evidence: Evidence, rng: np.random.Generator) -> Evidence:
    """Return the trials for the model to learn from: the best, and as many again drawn from the rest."""
    half = _MOST_MODELLED // 2
    best_first = np.argsort(-evidence.scores, kind="stable")
    others = rng.permutation(best_first[half:])
    return evidence.take(np.append(best_first[:half], others[:half]))


def _warp(scores: Array) -> Array:
    """Return standardised scores. Bad ones are squeezed together, or they would hide differences among the good."""
    gaps = scores.max() - scores
    if not gaps.any():  # Only the limits tell the trials apart.
        return np.zeros(len(scores))

    typical_gap = np.median(gaps)
    if typical_gap == 0:
        typical_gap = gaps.mean()
    # This is nearly linear for gaps up to the typical one, and logarithmic far beyond it.
    warped = -np.log(gaps + 2 * typical_gap)
    standardised: Array = (warped - warped.mean()) / warped.std()
    return standardised


def _points_for_last_batch(space: Space, points: Array, evidence: Evidence, history: Sequence[Trial]) -> Array:
    """Return the allowed points, with each parameter such as `n_estimators` raised to its largest value.

    A fit with the largest value also scores smaller ones for free, so it can't do worse. If `where` rejects all the
    raised points, they are left as they were.
    """
    families = {trial.family for trial in evidence.trials}
    at_largest = points.copy()
    at_largest[:, free_axes(space, history, families)] = 1
    allowed = allowed_points(space, at_largest)
    if len(allowed):
        return allowed
    return allowed_points(space, points)


def _probabilities_within_limits(
    evidence: Evidence, tried_inputs: Array, inputs: Array, rng: np.random.Generator
) -> Array:
    """Return the probability that each row of `inputs` keeps all limits.

    Each bound has its own model, of how far the trials overshoot it. The bounds are taken as independent.
    """
    probabilities: Array = np.ones(len(inputs))
    for overshoots in _overshoots_by_bound(evidence.trials):
        is_known = np.isfinite(overshoots)
        if not is_known.any():
            continue
        known = overshoots[is_known]
        spread = known.std()
        if spread == 0:
            continue
        model = GaussianProcess(tried_inputs[is_known], known / spread, evidence.shares[is_known], rng)
        probabilities *= model.probability_below(inputs, 0)

    probabilities = probabilities.clip(min=1e-30)  # If all were zero, no point would promise more than another.
    is_unlikely = probabilities < _LEAST_RELATIVE_PROBABILITY * probabilities.max()
    probabilities[is_unlikely] = 0
    return probabilities


def _overshoots_by_bound(trials: Sequence[Trial]) -> list[Array]:
    """Return for each bound of the limits how far each trial overshoots it, or NaN where that isn't known."""
    by_bound: dict[str, Array] = {}
    for index, trial in enumerate(trials):
        if trial.status == "failed":
            continue
        for bound, overshoot in trial.overshoots.items():
            if bound not in by_bound:
                by_bound[bound] = np.full(len(trials), np.nan)
            by_bound[bound][index] = overshoot
    return list(by_bound.values())
