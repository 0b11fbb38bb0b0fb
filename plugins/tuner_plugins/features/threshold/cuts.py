"""Find the threshold on a two-class model's scores at which a metric of hard labels is best, within any limits.

As the threshold rises, the metric moves in steps, one at each row's score. With few rows of one class the steps are
large, and the highest is luck. So the metric is smoothed first:

1. Some of the scores are chosen as cuts, and the metric is worked out once between each two, and once beyond each end.
2. The step at each cut is blurred by a normal distribution, on a scale on which each class is roughly bell-shaped.
3. The threshold is the peak of that smooth curve, or the best that can be had within the limits.

So a *cut* is some row's score, a *threshold* lies between cuts, and a *position* is either of them on that scale.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from tuner_core import Metric, Validation
from tuner_plugins.features import wrappers

Array = NDArray[Any]
# Each fold's rows come with a model's probabilities or decision values for them.
Folds = Sequence[tuple[Validation, Array]]

_BANDWIDTH = 0.6  # This is the constant factor in the width of the blur, which `_bandwidth` works out.
_N_GRID_POINTS = 400  # The peak of the smoothed metric is looked for among this many thresholds.
_N_CUTS_PER_FOLD = 12  # On a single fold, the metric is tried at this many scores of each class.
_N_BISECTIONS = 10  # The threshold at which a limit begins to be broken is narrowed down this many times.


class Bound(NamedTuple):
    """The lowest and the highest score that a limit allows a metric of labels."""

    metric: Metric
    low: float
    high: float


@dataclass(frozen=True)
class ThresholdRule:
    """Gives the second class to the rows whose score is at a threshold or above it.

    `choose`, `labels` and `wrap` make it a `Decision`: a rule that labels rows in place of the model's `predict`.

    Attributes
    ----------
    metric : Metric
        The threshold is chosen to make this highest.
    bounds : list of Bound
        The limits that the threshold must keep.
    """

    metric: Metric
    bounds: Sequence[Bound] = ()

    def choose(self, rows: Validation, response: Array) -> tuple[float, float]:
        """Return the best threshold for one fold, and the smoothed metric there."""
        return self.best([(rows, response)], _N_CUTS_PER_FOLD)

    def labels(self, setting: float, response: Array, classes: Any) -> Array:
        """Return the labels that `FixedThresholdClassifier` would give with the threshold `setting`."""
        is_second_class = second_class(response) >= setting
        labels: Array = np.asarray(classes)[is_second_class.astype(int)]
        return labels

    def wrap(self, setting: float, model: Any, X: Any) -> Any:
        """Return the model behind a threshold."""
        return wrappers.with_threshold(model, setting, X)

    def score_at(self, threshold: float, folds: Folds, metric: Metric | None = None) -> float:
        """Return a metric's mean over the folds at a threshold. The default is `self.metric`."""
        if metric is None:
            metric = self.metric
        scores = []
        for rows, response in folds:
            labels = self.labels(threshold, response, rows.classes)
            scores.append(rows.score_labels(metric, labels))
        return sum(scores) / len(scores)

    def keeps_limits(self, threshold: float, folds: Folds) -> bool:
        """Tell whether the folds' means keep every bound at a threshold."""
        return all(low <= self.score_at(threshold, folds, metric) <= high for metric, low, high in self.bounds)

    def best(self, folds: Folds, n_cuts: int) -> tuple[float, float]:
        """Return the best threshold for all folds together, and the smoothed metric there.

        The metric is tried at `n_cuts` scores of each class. If no threshold keeps the limits, they are ignored.
        """
        scores_by_class, scale = _pool_scores(folds)
        cuts = _choose_cuts(scores_by_class, n_cuts)
        cut_positions = scale.to_position(cuts)
        thresholds = _thresholds_around(cuts, cut_positions, scale)

        metric_values = np.array([self.score_at(threshold, folds) for threshold in thresholds])
        is_finite = np.isfinite(metric_values)
        if not is_finite.any():
            return float(cuts[0]), math.nan
        # Where the metric is undefined, it counts as its lowest value.
        metric_values = np.where(is_finite, metric_values, metric_values[is_finite].min())

        bandwidth = _bandwidth(scores_by_class, cut_positions, scale)
        curve = _SmoothedMetric(cut_positions, metric_values, bandwidth)
        peak_position, peak_height = curve.peak()
        best_threshold = float(scale.to_score(peak_position))
        if not self.bounds:
            return best_threshold, peak_height

        # To give all rows one class, a threshold well beyond the scores is surer than one at their very end.
        outer_thresholds = scale.to_score(np.array(curve.ends()))
        allowed = self._allowed_thresholds(best_threshold, outer_thresholds, thresholds, folds)

        # Smoothing mixes in the metric from beyond a limit, so each threshold is credited with at most its real value.
        smoothed_values = curve.heights_at(scale.to_position(np.array(allowed)))
        real_values = np.array([self.score_at(threshold, folds) for threshold in allowed])
        real_values[~np.isfinite(real_values)] = metric_values.min()
        credited_values = np.minimum(smoothed_values, real_values)
        return float(allowed[credited_values.argmax()]), float(credited_values.max())

    def _allowed_thresholds(self, best: float, outer_thresholds: Array, thresholds: Array, folds: Folds) -> list[float]:
        """Return those of the given thresholds that keep the limits, or just `best` if none does.

        If `best` breaks a limit, the list also gets a threshold that comes as near to `best` as the limits allow.
        """
        # These are Python's floats, as the final threshold is. Against float32 scores, NumPy's can give other labels.
        tried = [best, *outer_thresholds.tolist(), *thresholds.tolist()]
        allowed = [threshold for threshold in tried if self.keeps_limits(threshold, folds)]
        if not allowed:
            return [best]
        if best not in allowed:
            nearest = _nearest(allowed, best)
            allowed.append(self._last_allowed(nearest, best, thresholds, folds))
        return allowed

    def _last_allowed(self, start: float, goal: float, thresholds: Array, folds: Folds) -> float:
        """Move from the allowed threshold `start` towards a `goal` that isn't, for as long as it keeps the limits.

        `start` must be the nearest allowed threshold to `goal` so far, so any of `thresholds` that lie between the
        two break the limits. Only the gap up to the first of them, or else up to `goal`, has to be bisected.
        """
        is_towards_goal = thresholds > start if goal > start else thresholds < start
        allowed = start
        forbidden = _nearest([goal, *thresholds[is_towards_goal].tolist()], start)
        for _ in range(_N_BISECTIONS):
            middle = (allowed + forbidden) / 2
            if self.keeps_limits(middle, folds):
                allowed = middle
            else:
                forbidden = middle
        return allowed


class _Scale:
    """Maps scores to positions at which each class is roughly bell-shaped, and back.

    Decision values stay as they are. Probabilities are moved a small margin away from 0 and 1, and become log-odds.
    """

    def __init__(self, scores: Array, are_probabilities: bool) -> None:
        self._margin = None
        if are_probabilities:
            # A forest gives exactly 0 and 1, whose log-odds are infinite. The margin is the distance from there to the
            # nearest other probability, so that 0 and 1 end up about one vote beyond the others.
            gaps = np.minimum(scores, 1 - scores)
            smallest_gap = gaps[gaps > 0].min(initial=0.1)
            self._margin = max(smallest_gap, 1e-12)

    def to_position(self, scores: Any) -> Any:
        if self._margin is None:
            return np.asarray(scores)
        drawn_in = (np.clip(scores, 0, 1) + self._margin) / (1 + 2 * self._margin)
        return special.logit(drawn_in)

    def to_score(self, positions: Any) -> Any:
        if self._margin is None:
            return np.asarray(positions)
        return special.expit(positions) * (1 + 2 * self._margin) - self._margin


class _SmoothedMetric:
    """A metric as a smooth function of the threshold's position on a `_Scale`.

    Parameters
    ----------
    step_positions : ndarray
        The rising positions at which the metric steps to another value.
    values : ndarray
        The metric before the first step, and after each.
    bandwidth : float
        The standard deviation of the normal distribution that blurs each step.
    """

    def __init__(self, step_positions: Array, values: Array, bandwidth: float) -> None:
        self._step_positions = step_positions
        self._values = values
        self._bandwidth = bandwidth

    def heights_at(self, positions: Array) -> Array:
        """Return the smoothed metric. Each step adds its height times the normal distribution function."""
        distances = (positions[:, None] - self._step_positions) / self._bandwidth
        step_heights = np.diff(self._values)
        heights: Array = self._values[0] + special.ndtr(distances) @ step_heights
        return heights

    def ends(self) -> tuple[float, float]:
        """Return the positions three bandwidths beyond the outermost steps, where the curve has levelled off."""
        reach = 3 * self._bandwidth
        return self._step_positions[0] - reach, self._step_positions[-1] + reach

    def peak(self) -> tuple[float, float]:
        """Return the position and the height of the highest point."""
        # The grid has equally many points between each two steps, so it is finest where they are densest.
        low_end, high_end = self.ends()
        knots = np.concatenate([[low_end], self._step_positions, [high_end]])
        knot_numbers = np.arange(len(knots))
        grid = np.interp(np.linspace(0, len(knots) - 1, _N_GRID_POINTS), knot_numbers, knots)
        heights = self.heights_at(grid)

        # A gap between the classes makes the top flat, but for rounding. Its middle is then taken.
        peak_height = heights.max()
        tolerance = 1e-12 * np.ptp(self._values)
        top = grid[heights >= peak_height - tolerance]
        middle = (top[0] + top[-1]) / 2
        peak_position = top[np.abs(top - middle).argmin()]
        return peak_position, float(peak_height)


def second_class(response: Array) -> Array:
    """Return the scores of the second class, from a table of probabilities or from decision values."""
    return response[:, -1] if response.ndim == 2 else response


def _pool_scores(folds: Folds) -> tuple[list[Array], _Scale]:
    """Return all folds' scores by their rows' true class, and the scale that suits them.

    The rows of the second class come first. A class without rows is left out.
    """
    first_rows, first_response = folds[0]
    classes: Any = first_rows.classes
    responses = [response for _, response in folds]
    if len(classes) != 2 or not all(np.isfinite(response).all() for response in responses):
        raise ValueError("A threshold needs a model that was fitted on both classes, and finite scores from it.")

    scores = np.concatenate([second_class(response) for response in responses]).astype(float)
    is_second_class = np.concatenate([np.ravel(rows.y) == classes[1] for rows, _ in folds])
    both_classes = [scores[is_second_class], scores[~is_second_class]]
    scores_by_class = [class_scores for class_scores in both_classes if len(class_scores)]

    are_probabilities = first_response.ndim == 2 and wrappers.are_probabilities(scores)
    return scores_by_class, _Scale(scores, are_probabilities)


def _choose_cuts(scores_by_class: Sequence[Array], n_cuts: int) -> Array:
    """Return the rising scores between which the metric is tried. Most lie where the classes overlap."""
    # `_pool_scores` puts the second class first. If only one class has rows, both of these are its scores.
    of_second_class = scores_by_class[0]
    of_first_class = scores_by_class[-1]
    # This is where the classes overlap, or else the gap between them.
    low, high = sorted([of_second_class.min(), of_first_class.max()])

    cuts: list[Any] = [[low, high]]
    for class_scores in scores_by_class:
        is_in_overlap = (low <= class_scores) & (class_scores <= high)
        cuts.append(_evenly_by_rank(class_scores[is_in_overlap], n_cuts))

    # Further cuts span each class's whole range: many for the second class, and for the first its ends and its median.
    cuts.append(_evenly_by_rank(of_second_class, n_cuts))
    cuts.append(_evenly_by_rank(of_first_class, 3))
    return np.unique(np.concatenate(cuts))


def _evenly_by_rank(values: Array, count: int) -> Array:
    """Return up to `count` of the values, from the lowest to the highest at even steps of rank."""
    if len(values) <= count:
        return values
    quantiles: Array = np.quantile(values, np.linspace(0, 1, count), method="nearest")
    return quantiles


def _thresholds_around(cuts: Array, cut_positions: Array, scale: _Scale) -> Array:
    """Return a threshold halfway between each two cuts, and one for either end, where all rows get one class."""
    halfway = scale.to_score((cut_positions[:-1] + cut_positions[1:]) / 2)
    # Rounding must not put a threshold on the cut below it, whose row would then get the second class.
    just_above_cuts = np.nextafter(cuts[:-1], math.inf)
    between = np.maximum(halfway, just_above_cuts)
    above_all = math.nextafter(cuts[-1], math.inf)
    return np.array([cuts[0], *between, above_all])


def _bandwidth(scores_by_class: Sequence[Array], cut_positions: Array, scale: _Scale) -> float:
    """Return the width of the blur. It falls with the fifth root of the rare class's rows, as in Silverman's rule."""
    variances = [scale.to_position(class_scores).var() for class_scores in scores_by_class]
    spread = math.sqrt(np.mean(variances))
    n_rare_rows = min(map(len, scores_by_class))
    bandwidth: float = _BANDWIDTH * spread * n_rare_rows**-0.2

    # Distances are divided by the bandwidth, so it must stay above zero even if each class has only one score.
    extent = np.ptp(cut_positions)
    if extent == 0:
        extent = 1
    least_bandwidth: float = 1e-9 * extent
    return max(bandwidth, least_bandwidth)


def _nearest(thresholds: Sequence[float], target: float) -> float:
    return min(thresholds, key=lambda threshold: abs(threshold - target))
