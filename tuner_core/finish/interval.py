"""A 95% interval for the score on very many new rows, or None where the test rows can't support one.

The interval reaches down and up from the test score by a *margin* on each side, which comes from the model's scores
on the samples of `samples.py`. On each side it is the largest of these:

- Sampling error: the standard error times a critical value, which is larger on the side of a long tail.
- What mistakes too rare to have been seen would do to the score.
- Downwards only, the error that the search's folds show, if that is well above what the test rows show.

An allowance for the score's bias is added to that. `benchmarks/interval.py` measures how often the interval holds the
true score, and is the check for any change to a figure here.

The samples keep *blocks* whole: groups, stretches of time, or else single rows. A *halving* divides the blocks into two
random halves. A *case* of a class is a block if every block has only one class, and otherwise a row.
"""

import math
import re
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from tuner_core.finish.samples import Floats, Samples, SampleScores
from tuner_core.model.scoring import Metric

Interval = tuple[float, float]

_TAIL = 0.025  # The true score may lie beyond each end with this probability.
_ROUNDING = 1e-12  # A difference within this share of the score is taken for a rounding error.
_LEAST_SCORED_SHARE = 0.9  # At least this share of the halvings must have a score for both halves.
_MOST_BIAS = 1.5  # This is in standard errors. A larger bias is too uncertain to allow for.
_FOLD_ERROR_RATIO = 1.3  # The folds' standard error counts once it is so many times that of the test rows.
_HEAVY_MARGIN = 10  # Rare classes weigh heavily in a score if their margin, times the number of blocks, is above this.
_BLOCKS_TO_INFER_RANGE = 10  # With fewer blocks, the halves' scores aren't taken to show a metric's range.

# These match the start of a metric's `standard`, which is its name in scikit-learn.
_FROM_ZERO_TO_ONE = "(balanced_|top_k_)?accuracy|f1|precision|recall|jaccard|roc_auc|average_precision"
_AT_MOST_ONE = "r2|d2|explained_variance|matthews|adjusted"


class _Margins(NamedTuple):
    """How far an interval reaches below and above the score."""

    down: float
    up: float


def interval(scores: SampleScores, samples: Samples, fold_error: float = 0.0) -> Interval | None:
    """Return the interval of a score, or of one model's gain over another.

    `fold_error` is the standard error as the search's folds show it, or zero if they aren't to count.
    """
    is_scored = np.isfinite(scores.halves).all(axis=1)
    if samples.n_blocks < 2 or is_scored.mean() < _LEAST_SCORED_SHARE:
        return None
    if not np.isfinite(scores.whole) or not np.isfinite(scores.jackknife).all():
        return None

    # Each jackknife sample leaves out a set of blocks, whose influence is positive if the score falls without it.
    influence = scores.jackknife.mean() - scores.jackknife
    half_deviations = scores.halves[is_scored] - scores.whole
    # The jackknife fails for medians, and stratified halves miss the luck of the classes' sizes, so take the larger.
    standard_error = max(
        _jackknife_error(influence),
        _half_sample_error(half_deviations, samples.first_half_shares[is_scored]),
    )
    unseen = _margins_for_unseen_cases(scores, samples)
    if unseen is None:
        return None

    rounding = _ROUNDING * abs(scores.whole)
    if standard_error <= rounding:
        # No sample differs, as with a perfect score. Only unseen cases are left to go by, if each is a whole block.
        if not samples.cases_are_blocks or max(unseen) <= rounding:
            return None
        return scores.whole - unseen.down, scores.whole + unseen.up
    if _is_an_extreme(half_deviations, rounding):
        return None
    bias = _margins_for_bias(scores, samples, standard_error)
    if bias is None:
        return None

    has_classes = bool(samples.rare_class_sizes)  # If there are classes, the smallest always count as rare.
    critical_values = _critical_values(influence, has_classes)
    down, up = np.maximum(standard_error * np.array(critical_values), unseen)
    if fold_error > _FOLD_ERROR_RATIO * standard_error:
        # The folds met errors of a size that the test rows happen to lack.
        down = max(down, _t_quantile(samples.n_blocks - 1) * fold_error)
    down += bias.down
    up += bias.up
    return float(scores.whole - down), float(scores.whole + up)


def interval_by_folds(score: float, fold_error: float, n_folds: int) -> Interval | None:
    """Return the interval of a score on test rows that can't be divided, given the error that the folds show."""
    if fold_error > _ROUNDING * abs(score):
        margin = float(_t_quantile(n_folds - 1) * fold_error)
        return score - margin, score + margin
    return None


def is_ahead_on_halves(gain: SampleScores) -> bool:
    """Tell whether a gain is above zero on all the test rows, and on nearly every half of them."""
    gains = gain.halves[np.isfinite(gain.halves)]
    if len(gains) == 0:
        return False
    n_not_ahead = np.count_nonzero(gains <= 0)
    return bool(gain.whole > 0 and n_not_ahead <= _TAIL * len(gains))


def metric_range(metric: Metric, scores: SampleScores, samples: Samples) -> Interval:
    """Return the lowest and the highest value that a metric can take. One that isn't known is infinite."""
    if metric.is_negated and scores.whole <= 0:
        return -math.inf, 0.0
    if metric.standard is not None:
        if re.match(_FROM_ZERO_TO_ONE, metric.standard):
            return 0.0, 1.0
        if re.match(_AT_MOST_ONE, metric.standard):
            return -math.inf, 1.0

    # A metric whose scores all lie from 0 to 1 is taken to be at most 1. No lower bound is inferred.
    looks_like_a_share = np.nanmin(scores.halves) >= 0 and np.nanmax(scores.halves) <= 1
    if looks_like_a_share and samples.n_blocks >= _BLOCKS_TO_INFER_RANGE:
        return -math.inf, 1.0
    return -math.inf, math.inf


def clip(ends: Interval, lowest: float, highest: float) -> Interval:
    """Return the part of an interval that lies between two bounds."""
    low, high = ends
    return max(low, lowest), min(high, highest)


def _t_quantile(degrees_of_freedom: float) -> float:
    """Return the critical value of Student's t for a two-sided 95% interval."""
    quantile: float = stdtrit(degrees_of_freedom, 1 - _TAIL)
    return quantile


def _jackknife_error(influence: Floats) -> float:
    """Return the jackknife's standard error: for n samples, the root of (n - 1) / n times their sum of squares."""
    variance = (len(influence) - 1) * np.mean(influence**2)
    return math.sqrt(variance)


def _half_sample_error(half_deviations: Floats, first_half_shares: Floats) -> float:
    """Return the standard error of the whole score, from how far the two halves of each halving differ.

    If the whole score has the variance v, that on a share p of the rows has v / p. The halves are independent, so
    their difference has v / p + v / (1 - p), which is v / (p * (1 - p)).
    """
    differences = half_deviations[:, 0] - half_deviations[:, 1]
    variances = first_half_shares * (1 - first_half_shares) * differences**2
    return math.sqrt(np.mean(variances))


def _is_an_extreme(half_deviations: Floats, rounding: float) -> bool:
    """Tell whether in every halving one half scores the same as all rows do, as happens with `max_error`.

    Such a score has no interval, because more rows will hold a yet more extreme one.
    """
    nearer_half = np.abs(half_deviations).min(axis=1)
    return bool((nearer_half <= rounding).all())


def _critical_values(influence: Floats, has_classes: bool) -> _Margins:
    """Return the margins for sampling error, in standard errors.

    They start from Student's t. Heavy tails lower its degrees of freedom, and skewness makes one side longer.
    """
    n_samples = len(influence)
    plain_t = _t_quantile(n_samples - 1)
    if not influence.any():
        return _Margins(plain_t, plain_t)
    unit_influence = influence / np.linalg.norm(influence)

    # When a few blocks make most of the variance, its estimate is no surer than one from those blocks alone. With f
    # degrees of freedom, an estimate has a relative variance of 2 / f. That gives f (Satterthwaite), up to n - 1.
    relative_variance = np.sum(unit_influence**4) - 1 / n_samples
    degrees_of_freedom = 2 / max(relative_variance, 2 / (n_samples - 1))
    heavy_tailed_t = _t_quantile(degrees_of_freedom)

    # This is the acceleration of DiCiccio and Efron's ABC interval. Its sign tells which side has the long tail.
    acceleration = np.sum(unit_influence**3) / 6
    long_side = _abc_critical_value(plain_t, abs(acceleration))
    short_side = _abc_critical_value(heavy_tailed_t, -abs(acceleration))

    # The cost of a wrong label is bounded, but in regression a few large errors are a sign of larger ones. The square
    # comes from measurement: without it, a squared error with outliers was covered under 90% of the time.
    if has_classes:
        long_side = max(long_side, heavy_tailed_t)
    else:
        long_side *= (heavy_tailed_t / plain_t) ** 2

    if acceleration > 0:
        return _Margins(down=short_side, up=long_side)
    return _Margins(down=long_side, up=short_side)


def _abc_critical_value(quantile: float, acceleration: float) -> float:
    """Return a quantile as the ABC interval corrects it for skewness, with the acceleration as bias correction too."""
    shifted = quantile + acceleration
    return shifted / (1 - acceleration * shifted) ** 2


def _margins_for_unseen_cases(scores: SampleScores, samples: Samples) -> _Margins | None:
    """Return how far cases that the rare classes happen to lack could move the score, or None if that is unknown.

    A class whose few test rows are all right, or all wrong, adds nothing to the standard error, yet is far from sure.
    For each rare class, `with_mistake` has some scores with one simulated mistake each, and `without_class` has the
    score with the class left out.
    """
    down = 0.0
    up = 0.0
    rare_classes = zip(samples.rare_class_sizes, scores.with_mistake, scores.without_class, strict=True)
    for n_cases, with_mistake, without_class in rare_classes:
        # This is Clopper and Pearson's upper limit for the rate of something that was seen in none of the cases.
        unseen_rate = 1 - _TAIL ** (1 / n_cases)
        costs = scores.whole - with_mistake[with_mistake < scores.whole]
        if len(costs) > 0:
            n_unseen_mistakes = unseen_rate * n_cases
            down = max(down, float(n_unseen_mistakes * costs.mean()))
        elif np.isfinite(without_class):
            # No mistake costs anything, so the class seems to be all wrong. Go by its weight in the score.
            class_weight = abs(without_class - scores.whole)
            up = max(up, float(unseen_rate * class_weight))

    rare_classes_weigh_heavily = max(down, up) > _HEAVY_MARGIN / samples.n_blocks
    if samples.lacks_classes and rare_classes_weigh_heavily:
        return None  # The classes that the test rows lack would weigh as heavily, and nothing is known of them.
    return _Margins(down, up)


def _margins_for_bias(scores: SampleScores, samples: Samples, standard_error: float) -> _Margins | None:
    """Return what to add to the margins for the score's bias, or None if that is too large to allow for."""
    biases = _estimate_biases(scores, samples)
    is_moderate = np.abs(biases) <= _MOST_BIAS * standard_error
    if not is_moderate.all():
        return None
    # The estimates are rough, so allow for anything from no bias to twice as much.
    too_high_by = max(biases.max(), 0.0)
    too_low_by = max(-biases.min(), 0.0)
    return _Margins(down=2 * too_high_by, up=2 * too_low_by)


def _estimate_biases(scores: SampleScores, samples: Samples) -> Floats:
    """Return one or two estimates of how far the score on this many rows lies, on average, above that on very many."""
    shares = np.column_stack([samples.first_half_shares, 1 - samples.first_half_shares])

    # A bias that falls as 1 / n doubles when the rows are halved, so it equals the shift from the whole to the halves.
    means_of_halves = np.sum(shares * scores.halves, axis=1)
    biases = [np.nanmean(means_of_halves) - scores.whole]

    # Halving can empty a small class, which may hide a bias of the other sign. Counting a half twice empties none.
    # It moves each row's weight by a third as much, and bias goes by the square of that, so the shift is a ninth.
    n_doubled = len(scores.doubled)
    if n_doubled > 0:
        weights = (1 + shares[:n_doubled]) / 3  # The two samples of a halving together hold each row three times.
        shifts = np.sum(weights * scores.doubled, axis=1) - scores.whole
        biases.append(9 * shifts.mean())
    return np.array(biases)
