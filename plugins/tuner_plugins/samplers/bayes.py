"""Model-based search: fit a Gaussian process to the scores so far, and try where it expects a gain."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from tuner_core import Params, Space, Trial
from tuner_plugins.arguments import whole
from tuner_plugins.samplers.designs import Grid, LatinHypercube, fill
from tuner_plugins.samplers.gaussian import Array, GaussianProcess

_MEMORY = 200  # the model sees the best trials and a sample of the rest, which bounds its cost
_POOL = 1000  # points among which it picks


class Bayes:
    """Starts with a Latin hypercube, then proposes batches by expected improvement.

    Parameters
    ----------
    n_initial : int, optional
        The size of the start: by default 8 more than the number of dimensions.
    batch_size : int, optional
        Candidates per round: by default 4, and more as the history grows. Raise it to fill a large cluster.
    """

    def __init__(self, n_initial: int | None = None, batch_size: int | None = None) -> None:
        self.n_initial = None if n_initial is None else whole("n_initial", n_initial, 2)
        self.batch_size = None if batch_size is None else whole("batch_size", batch_size)

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterable[Params]:
        """Return the next batch."""
        trials, scores = _evidence(history)
        missing = (self.n_initial or space.n_dims + 8) - len(trials)
        size = min(n, max(missing, self.batch_size or min(max(4, len(trials) // 16), 64)))
        if missing > 0 or not np.ptp(scores):
            return LatinHypercube().propose(space, size, history, rng)
        order = np.argsort(-scores, kind="stable")
        kept = np.append(order[: _MEMORY // 2], rng.permutation(order[_MEMORY // 2 :])[: _MEMORY // 2])
        points = np.array([space.encode(trials[index].params) for index in kept])
        model = GaussianProcess(_features(space, points), _warp(scores[kept]), rng)
        pool = _pool(space, points, model, rng)
        return fill(pool[model.choose(_features(space, pool), 3 * size)], space, size, history, rng)


class Recommended(Bayes):
    """The whole space if the budget covers it, else `Bayes`."""

    def propose(self, space: Space, n: int, history: Sequence[Trial], rng: np.random.Generator) -> Iterable[Params]:
        """Return the next batch."""
        if space.size <= n + sum(trial.family == trial.number for trial in history):
            return Grid().propose(space, n, history, rng)
        return super().propose(space, n, history, rng)


def _evidence(history: Sequence[Trial]) -> tuple[list[Trial], Array]:
    """Return one trial per family with a score that compares fairly, however few folds or rows each has had.

    A score is taken as the sum of a trial's merit and a cell's ease. A failed trial counts as the worst.
    """
    sound = [trial for trial in history if trial.status != "failed"]
    cells = [
        (row, (fraction, split), score)
        for row, trial in enumerate(sound)
        for fraction, sheet in trial.sheets.items()
        for split, score in enumerate(sheet.column(f"test_{trial.metric}"))
        if math.isfinite(score)
    ]
    merit = np.zeros(len(sound))
    if cells:
        rows, scores = np.array([cell[0] for cell in cells]), np.array([cell[2] for cell in cells])
        kinds: dict[tuple[float, int], int] = {}
        columns = np.array([kinds.setdefault(cell[1], len(kinds)) for cell in cells])
        counts = np.bincount(rows, minlength=len(sound))
        for _ in range(30):
            ease = np.bincount(columns, scores - merit[rows]) / np.bincount(columns)
            merit = np.bincount(rows, scores - ease[columns], len(sound)) / counts.clip(min=1)
    best: dict[int, tuple[float, Trial]] = {}
    failed = ((merit.min(initial=0) - 1e-9, trial) for trial in history if trial.status == "failed")
    for score, trial in (*zip(merit, sound, strict=True), *failed):
        if trial.sheets and score > best.get(trial.family, (-math.inf,))[0]:
            best[trial.family] = score, trial
    return [trial for _, trial in best.values()], np.array([score for score, _ in best.values()])


def _warp(scores: Array) -> Array:
    """Squeeze the bad scores, which would otherwise hide the small differences among the good ones."""
    gaps = scores.max() - scores
    warped = -np.log(gaps + (np.median(gaps) or gaps.mean()))
    return (warped - warped.mean()) / warped.std()  # type: ignore[no-any-return]


def _features(space: Space, points: Array) -> Array:
    """Return the model's view of points: numbers by position, choices one-hot, and absent parameters at rest."""
    count = len(space.alternatives)
    which = (points[:, 0] * count).astype(int).clip(max=count - 1) if count > 1 else np.zeros(len(points), int)
    columns = [which == index for index in range(count)] if count > 1 else []
    axes = dict(zip(space.dimensions, points.T[count > 1 :], strict=True))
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


def _pool(space: Space, tried: Array, model: GaussianProcess, rng: np.random.Generator) -> Array:
    """Return points to choose among: some anywhere, and more near the best, at several distances."""
    leaders = tried[np.argsort(-model.mean(_features(space, tried)))[:5]]
    near = leaders[rng.integers(len(leaders), size=_POOL)]
    near = near + rng.normal(size=near.shape) * rng.choice([0.03, 0.1, 0.25], size=(_POOL, 1))
    near = np.where(rng.random(near.shape) < 0.1, rng.random(near.shape), near)
    return np.vstack([near.clip(0, 1), rng.random((_POOL // 3, space.n_dims))])
