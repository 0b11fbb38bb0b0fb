"""Model-based search: fit a Gaussian process to the scores so far, and try where it expects a gain."""

from collections.abc import Iterable, Sequence

import numpy as np

from tuner_core import Evidence, Params, Space, Trial, compare_trials
from tuner_plugins.arguments import whole
from tuner_plugins.batches import LAST_BATCH, WIDE, next_size, usual_size
from tuner_plugins.samplers.designs import Grid, LatinHypercube, fill
from tuner_plugins.samplers.gaussian import Array, GaussianProcess

_MEMORY = 200  # the model sees the best trials and a sample of the rest, which bounds its cost
_ELITE = 20  # the best trials, whose spread says how far from them to look
_CAUTION = 3  # scores tend to rise past a limit, so the plain chance of keeping it would lure trials outside
_LONG_ODDS = 0.3  # of the best chance. Once nothing within the limits promises a gain, any less would still be tried.
_POOL = 1000  # points among which it picks


class Bayes:
    """Starts with a Latin hypercube, then proposes batches by expected improvement.

    Parameters
    ----------
    n_initial : int, optional
        The size of the start: by default 8 more than the number of dimensions, or two whole batches of a large budget.
    batch_size : int, optional
        Candidates per round: by default at least 4, and a fifteenth of a large budget.
    """

    _daring = 1.0
    _extra_start = 8

    def __init__(self, n_initial: int | None = None, batch_size: int | None = None) -> None:
        self.n_initial = None if n_initial is None else whole("n_initial", n_initial, 2)
        self.batch_size = None if batch_size is None else whole("batch_size", batch_size)

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterable[Params]:
        """Return the next batch."""
        evidence, n_initial = compare_trials(history), self.n_initial or space.n_dims + self._extra_start
        size = next_size(n, history, n_initial, n_initial - len(evidence.trials), self.batch_size)
        if len(evidence.trials) < n_initial or not np.ptp(evidence.scores):
            return LatinHypercube().propose(space, size, history, rng)
        return self._by_improvement(space, size, n <= LAST_BATCH, evidence, history, rng)

    def propose_ahead(
        self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator
    ) -> Iterable[Params]:
        """Return the next batch while the last has no scores, if batches are wide enough for that to cost nothing."""
        is_wide = not self.batch_size and min(n, usual_size(n, history, 0)) >= WIDE
        return self.propose(space, n, history, rng) if is_wide else ()

    def _by_improvement(
        self,
        space: Space,
        size: int,
        is_last: bool,
        evidence: Evidence,
        history: Sequence[Trial],
        rng: np.random.Generator,
    ) -> Iterable[Params]:
        order = np.argsort(-evidence.scores, kind="stable")
        kept = evidence.take(np.append(order[: _MEMORY // 2], rng.permutation(order[_MEMORY // 2 :])[: _MEMORY // 2]))
        points = np.array([space.encode(trial.params) for trial in kept.trials])
        features = _features(space, points)
        model = GaussianProcess(features, _warp(kept.merits), kept.shares, rng)
        means, excess = model.mean(features), np.array([trial.excess for trial in kept.trials])
        ranking = np.lexsort([-means, excess])
        pool = _pool(space, points[ranking], max(_POOL, 8 * size), rng)
        if is_last:  # the largest value brings the smaller ones with it, so it can't do worse
            topped = pool.copy()
            topped[:, _free_axes(space, history, {trial.family for trial in evidence.trials})] = 1
            allowed = _allowed(space, topped)
            pool = allowed if len(allowed) else _allowed(space, pool)
        else:
            pool = _allowed(space, pool)
        if not len(pool):
            return LatinHypercube().propose(space, size, history, rng)
        options = _features(space, pool)
        chances = _chances_within_limits(kept, features, options, rng) ** _CAUTION
        best = means.min() if excess.all() else means[ranking[0]]
        picks = model.choose(options, 3 * size, self._daring, best, chances)  # some may decode to known points
        return fill((pool[pick] for pick in picks), space, size, history, rng)


class GridOrBayes(Bayes):
    """The whole space if the budget covers it, else `Bayes`."""

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterable[Params]:
        """Return the next batch."""
        if space.size <= n + sum(trial.number >= 0 for trial in history):
            return Grid().propose(space, n, history, rng)
        return super().propose(space, n, history, rng)


def _allowed(space: Space, points: Array) -> Array:
    """Return the points that `where` allows. The model knows nothing of what is rejected, and would be drawn to it."""
    return points[[space.allows(space.decode(point)) for point in points]] if space.where else points


def _chances_within_limits(evidence: Evidence, features: Array, options: Array, rng: np.random.Generator) -> Array:
    """Return the probability that each option keeps all limits, from a model of how far trials overshoot each bound."""
    chances: Array = np.ones(len(options))
    overshoots = [{} if trial.status == "failed" else trial.overshoots for trial in evidence.trials]
    for bound in dict.fromkeys(bound for one in overshoots for bound in one):
        values = np.array([one.get(bound, np.nan) for one in overshoots])
        is_known = np.isfinite(values)
        if is_known.any() and (spread := values[is_known].std()):
            model = GaussianProcess(features[is_known], values[is_known] / spread, evidence.shares[is_known], rng)
            chances *= model.chance_below(options, 0)
    chances = chances.clip(min=1e-30)
    chances[chances < _LONG_ODDS * chances.max()] = 0
    return chances


def _free_axes(space: Space, history: Sequence[Trial], families: set[int]) -> list[int]:
    """Return the axes of the cube along which a fit has answered for other values too."""
    heads = {trial.number: trial.params for trial in history if trial.number in families}
    free = (trial for trial in history if trial.is_free and trial.family in heads)
    names = {name for trial in free for name, value in trial.params.items() if value is not heads[trial.family][name]}
    return [axis for axis, name in enumerate(space.dimensions, space.n_dims - len(space.dimensions)) if name in names]


def _warp(scores: Array) -> Array:
    """Squeeze the bad scores, which would otherwise hide the small differences among the good ones."""
    gaps = scores.max() - scores
    if not gaps.any():  # only the limits tell the trials apart
        return np.zeros(len(scores))
    warped = -np.log(gaps + 2 * (np.median(gaps) or gaps.mean()))
    return (warped - warped.mean()) / warped.std()  # type: ignore[no-any-return]


def _features(space: Space, points: Array) -> Array:
    """Return the model's view of points: numbers by position, choices one-hot, and absent parameters at rest."""
    count = len(space.alternatives)
    which = (points[:, 0] * count).astype(int).clip(max=count - 1) if count > 1 else np.zeros(len(points), int)
    columns = [which == index for index in range(count)] if count > 1 else []
    axes = dict(zip(space.dimensions, points.T[space.n_dims - len(space.dimensions) :], strict=True))
    for index, alternative in enumerate(space.alternatives):
        for name, dimension in alternative.items():
            u, size, active = axes[name], dimension.size, which == index
            if size == 1:
                continue
            if not dimension.numeric and 2 < size <= 20:
                columns += [
                    active & (np.minimum(u * size, size - 1).astype(int) == place) for place in range(int(size))
                ]
                continue
            if size <= 50:  # points that decode alike must look alike
                ticks = np.array([dimension.encode(dimension.decode(v)) for v in (np.arange(200) + 0.5) / 200])
                u = ticks[np.minimum(u * 200, 199).astype(int)]
            columns.append(np.where(active, u, 0.5))
    return np.array(columns, dtype=float).T


def _pool(space: Space, ranked: Array, size: int, rng: np.random.Generator) -> Array:
    """Return points to choose among: some anywhere, and more near the first of those tried, at several distances."""
    leaders = ranked[:5]
    near = leaders[rng.integers(len(leaders), size=size)]
    near = near + rng.normal(size=near.shape) * rng.choice([0.03, 0.1, 0.25], size=(size, 1))
    near = np.where(rng.random(near.shape) < 0.1, rng.random(near.shape), near)
    if len(ranked) >= 3 * _ELITE:  # few, wide batches must close in quickly, at the scale that the best have reached
        centre, count = ranked[:_ELITE].mean(axis=0), 2 * size // 5
        steps = rng.normal(size=(count, _ELITE)) @ (ranked[:_ELITE] - centre) / np.sqrt(_ELITE)
        near[:count] = centre + steps * rng.choice([0.3, 1], size=(count, 1))
    return np.vstack([near.clip(0, 1), rng.random((size // 3, space.n_dims))])
