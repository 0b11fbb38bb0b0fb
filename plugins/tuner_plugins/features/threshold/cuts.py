"""Find the threshold on a two-class model's scores at which a metric of hard labels is best, within any limits.

With few rows of one class, the metric jumps at each of them, and its highest point is luck. So it is smoothed first.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from tuner_core import Metric, Validation
from tuner_plugins.features import wrappers

Array = NDArray[Any]
Folds = Sequence[tuple[Validation, Array]]  # each fold's rows, with a model's probabilities or decision values for them

_BANDWIDTH = 0.6  # times the spread within a class, for a rare class of one row
_FINE = 400  # thresholds among which the smoothed metric is compared
_CUTS = 12  # of each class, at which one fold's metric is tried
_HALVINGS = 10  # of the stretch in which a limit begins to be broken


class Bound(NamedTuple):
    """The lowest and the highest score that a limit allows a metric of labels."""

    metric: Metric
    low: float
    high: float


@dataclass(frozen=True)
class Cuts:
    """The `Decision` that gives the second class to the rows from some score upwards."""

    metric: Metric
    bounds: Sequence[Bound] = ()

    def choose(self, rows: Validation, response: Array) -> tuple[float, float]:
        """Return the best threshold for one fold, and the smoothed metric there."""
        return self.best([(rows, response)], _CUTS)

    def labels(self, setting: float, response: Array, classes: Any) -> Array:
        """Return the labels that `FixedThresholdClassifier` would give."""
        labels: Array = np.asarray(classes)[(second_class(response) >= setting).astype(int)]
        return labels

    def wrap(self, setting: float, model: Any, X: Any) -> Any:
        """Return the model behind a threshold."""
        return wrappers.with_threshold(model, setting, X)

    def score_at(self, threshold: float, folds: Folds, metric: Metric | None = None) -> float:
        """Return the mean score over the folds at a threshold."""
        scores = []
        for rows, response in folds:
            labels = self.labels(threshold, response, rows.classes)
            scores.append(rows.score_labels(metric or self.metric, labels))
        return sum(scores) / len(scores)

    def keeps_limits(self, threshold: float, folds: Folds) -> bool:
        """Tell whether the folds' means keep every bound at a threshold."""
        return all(low <= self.score_at(threshold, folds, metric) <= high for metric, low, high in self.bounds)

    def best(self, folds: Folds, n_cuts: int) -> tuple[float, float]:
        """Return the best threshold for all folds together, and the smoothed metric there.

        The metric is tried at `n_cuts` scores of each class. If no threshold keeps the limits, they are ignored.
        """
        classes: Any = folds[0][0].classes
        if len(classes) != 2 or not all(np.isfinite(response).all() for _, response in folds):
            raise ValueError("A threshold needs a model that was fitted on both classes, and finite scores from it.")
        scores = np.concatenate([second_class(response) for _, response in folds]).astype(float)
        is_second = np.concatenate([np.ravel(rows.y) == classes[1] for rows, _ in folds])
        sides = [side for side in (scores[is_second], scores[~is_second]) if len(side)]
        stretch, shrink = _scale(scores, are_probabilities=folds[0][1].ndim == 2 and wrappers.are_probabilities(scores))

        # One threshold stands for each stretch between two cuts, and one for either end.
        cuts = _cuts(sides, n_cuts)
        edges = stretch(cuts)
        between = np.maximum(shrink((edges[:-1] + edges[1:]) / 2), np.nextafter(cuts[:-1], math.inf))
        thresholds = np.array([cuts[0], *between, math.nextafter(cuts[-1], math.inf)])
        values = np.array([self.score_at(threshold, folds) for threshold in thresholds])
        if not np.isfinite(values).any():
            return float(cuts[0]), math.nan
        values = np.where(np.isfinite(values), values, values[np.isfinite(values)].min())

        # The width falls with the fifth root of the rare class's rows, as in Silverman's rule.
        spread = math.sqrt(np.mean([stretch(side).var() for side in sides]))
        width = max(_BANDWIDTH * spread * min(map(len, sides)) ** -0.2, 1e-9 * (np.ptp(edges) or 1))

        def smoothed(places: Array) -> Array:
            heights: Array = values[0] + special.ndtr((places[:, None] - edges) / width) @ np.diff(values)
            return heights

        stops = np.concatenate([[edges[0] - 3 * width], edges, [edges[-1] + 3 * width]])
        places = np.interp(np.linspace(0, len(stops) - 1, _FINE), np.arange(len(stops)), stops)
        heights = smoothed(places)
        top = places[heights >= heights.max() - 1e-12 * np.ptp(values)]
        middle = top[np.abs(top - (top[0] + top[-1]) / 2).argmin()]  # of a gap between the classes
        best = float(shrink(middle))
        if not self.bounds:
            return best, float(heights.max())

        # To give all rows one class, a threshold well beyond the scores is surer than one at their very end.
        tried = best, *shrink(stops[[0, -1]]), *thresholds
        options = [threshold for threshold in tried if self.keeps_limits(threshold, folds)] or [best]
        if best not in options:
            nearest = min(options, key=lambda threshold: abs(threshold - best))
            options.append(self._last_allowed(nearest, best, thresholds, folds))
        # Smoothing reaches past a limit, so no threshold is credited with more than it really scores.
        heights = np.minimum(smoothed(stretch(np.array(options))), [self.score_at(one, folds) for one in options])
        return float(options[heights.argmax()]), float(heights.max())

    def _last_allowed(self, start: float, goal: float, thresholds: Array, folds: Folds) -> float:
        """Move an allowed threshold towards one that isn't, up to its neighbour, while it keeps the limits."""
        beyond = thresholds[(thresholds - start) * (goal - start) > 0]
        end = min([goal, *beyond], key=lambda threshold: abs(threshold - start))
        for _ in range(_HALVINGS):
            middle = (start + end) / 2
            if self.keeps_limits(middle, folds):
                start = middle
            else:
                end = middle
        return start


def second_class(response: Array) -> Array:
    """Return the scores of the second class."""
    return response[:, -1] if response.ndim == 2 else response


def _cuts(sides: Sequence[Array], n_cuts: int) -> Array:
    """Return the scores between which the metric is tried. Most lie where the classes overlap."""
    low, high = sorted([sides[0].min(), sides[-1].max()])
    contested = [side[(low <= side) & (side <= high)] for side in sides]
    samples = [_some(side, n_cuts) for side in (*contested, sides[0])]
    return np.unique(np.concatenate([[low, high], *samples, _some(sides[-1], 3)]))


def _some(values: Array, count: int) -> Array:
    """Return up to `count` of the values, evenly by rank."""
    if len(values) <= count:
        return values
    some: Array = np.quantile(values, np.linspace(0, 1, count), method="nearest")
    return some


def _scale(scores: Array, are_probabilities: bool) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """Return the way to a scale on which each class is roughly bell-shaped, and the way back."""
    if not are_probabilities:
        return np.asarray, np.asarray
    # A forest's exact 0 and 1 lie one step beyond its other votes.
    margins = np.minimum(scores, 1 - scores)
    margin = max(margins[margins > 0].min(initial=0.1), 1e-12)
    return (
        lambda chance: special.logit((np.clip(chance, 0, 1) + margin) / (1 + 2 * margin)),
        lambda odds: special.expit(odds) * (1 + 2 * margin) - margin,
    )
