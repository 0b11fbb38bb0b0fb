"""A 95% interval for the score on very many new rows, or None where the test rows can't support one."""

import math
import re

import numpy as np
from scipy.special import stdtrit

from tuner_core.finish.samples import Floats, Samples, Scores
from tuner_core.model.scoring import Metric

Interval = tuple[float, float]

_TAIL = 0.025
_MOST_BIAS = 1.5  # in standard errors; a larger one is too uncertain to allow for
_SURPRISE = 1.3
_SHARES = "(balanced_|top_k_)?accuracy|f1|precision|recall|jaccard|roc_auc|average_precision"
_AT_MOST_ONE = "r2|d2|explained_variance|matthews|adjusted"


def interval(scores: Scores, samples: Samples, fold_error: float = 0.0) -> Interval | None:
    """Return the interval of a score, or of one model's gain over another.

    It allows for the luck of the rows, for mistakes too rare to have been seen, and for the score's own bias.
    `fold_error` is the standard error as the search's folds show it.
    """
    usable = np.isfinite(scores.halves).all(axis=1)
    if samples.n_units < 2 or usable.mean() < 0.9 or not np.isfinite([scores.whole, *scores.jackknife]).all():
        return None
    halves, shares = scores.halves[usable] - scores.whole, samples.shares[usable]
    rounding = 1e-12 * abs(scores.whole)
    influence = scores.jackknife.mean() - scores.jackknife
    # The jackknife fails for medians, and stratified halves miss the luck of the classes' sizes, so take the larger.
    error = max(
        math.sqrt((len(influence) - 1) * np.mean(influence**2)),
        math.sqrt(np.mean(shares * (1 - shares) * (halves[:, 0] - halves[:, 1]) ** 2)),
    )
    unseen = _unseen_cases(scores, samples)
    if unseen is None:
        return None
    if error <= rounding:  # as with a perfect score
        if not samples.mistakes_are_units or max(unseen) <= rounding:
            return None
        return scores.whole - unseen[0], scores.whole + unseen[1]
    if (np.abs(halves).min(axis=1) <= rounding).all():
        return None  # an extreme, such as the largest error: new rows will hold a larger one

    biases = _biases(scores, samples)
    if not (np.abs(biases) <= _MOST_BIAS * error).all():
        return None
    luck = np.maximum(error * _reach(influence, has_classes=bool(samples.rare_sizes)), unseen)
    if fold_error > _SURPRISE * error:  # the folds met errors of a size that the test rows happen to lack
        luck[0] = max(luck[0], stdtrit(samples.n_units - 1, 1 - _TAIL) * fold_error)
    # The measures of bias are rough, so allow for anything from none to twice as much.
    down, up = luck + 2 * np.array([biases.max(), -biases.min()]).clip(min=0)
    return float(scores.whole - down), float(scores.whole + up)


def interval_by_folds(score: float, fold_error: float, n_folds: int) -> Interval | None:
    """Return the interval of a score on test rows that can't be divided, given the error that the folds show."""
    if not fold_error > 1e-12 * abs(score):
        return None
    reach = float(stdtrit(n_folds - 1, 1 - _TAIL) * fold_error)
    return score - reach, score + reach


def is_ahead_on_halves(gain: Scores) -> bool:
    """Tell whether a gain is above zero on nearly every half of the test rows."""
    halves = gain.halves[np.isfinite(gain.halves)]
    return bool(len(halves) and gain.whole > 0 and np.sum(halves <= 0) <= _TAIL * len(halves))


def _biases(scores: Scores, samples: Samples) -> Floats:
    """Return measures of how far the score on this many rows lies, on average, above that on very many."""
    # A bias that falls as 1 / n doubles when the rows are halved, so it equals the drift.
    shares = np.column_stack([samples.shares, 1 - samples.shares])
    biases = [np.nanmean(np.sum(shares * scores.halves, axis=1)) - scores.whole]
    # Halving can empty a small class, which may hide a bias of the other sign. Counting a half twice empties none.
    # It moves each row's weight by a third as much, and so the score by a ninth.
    if n_tilted := len(scores.tilted):
        drifts = np.sum((1 + shares[:n_tilted]) / 3 * scores.tilted, axis=1) - scores.whole
        biases.append(9 * drifts.mean())
    return np.array(biases)


def _reach(influence: Floats, has_classes: bool) -> Floats:
    """Return how many standard errors the interval reaches down and up.

    That is Student's t, bent towards the long tail as in DiCiccio and Efron's ABC interval.
    """
    count = len(influence)
    plain = stdtrit(count - 1, 1 - _TAIL)
    if not influence.any():
        return np.full(2, plain)
    parts = influence / np.linalg.norm(influence)
    # When a few units make most of the error, it is known no better than from that few (Satterthwaite).
    freedom = 2 / max(np.sum(parts**4) - 1 / count, 2 / (count - 1))
    wary = stdtrit(freedom, 1 - _TAIL)
    skew = np.sum(parts**3) / 6
    bend = abs(skew)
    long = (plain + bend) / (1 - bend * (plain + bend)) ** 2
    # A wrong label can only be so wrong, but a few large errors in a number are a sign of larger ones.
    long = max(long, wary) if has_classes else long * (wary / plain) ** 2
    short = (wary - bend) / (1 + bend * (wary - bend)) ** 2
    return np.array([short, long] if skew > 0 else [long, short])


def _unseen_cases(scores: Scores, samples: Samples) -> Interval | None:
    """Return how far cases that the rare classes happen to lack could move the score down and up.

    A class whose few test rows are all right, or all wrong, adds nothing to the standard error, yet is far from sure.
    """
    down = up = 0.0
    for size, mistaken, without in zip(samples.rare_sizes, scores.mistaken, scores.without_class, strict=True):
        share = 1 - _TAIL ** (1 / size)  # Clopper and Pearson's limit for what was seen in none of `size` cases
        falls = scores.whole - mistaken[mistaken < scores.whole]
        if len(falls):
            down = max(down, float(share * size * falls.mean()))
        elif np.isfinite(without):  # the class seems to be all wrong, so go by its weight in the score
            up = max(up, float(share * abs(without - scores.whole)))
    if samples.lacks_classes and max(down, up) > 10 / samples.n_units:
        return None  # rare classes weigh far more than their rows, and some aren't here at all
    return down, up


def within_limits(ends: Interval, scores: Scores, samples: Samples, metric: Metric) -> Interval:
    """Cut off the values that the metric can't take."""
    lowest, highest = -math.inf, math.inf
    if metric.is_negated and scores.whole <= 0:
        highest = 0.0
    elif re.match(_SHARES, metric.standard or ""):
        lowest, highest = 0.0, 1.0
    elif re.match(_AT_MOST_ONE, metric.standard or ""):
        highest = 1.0
    elif np.nanmin(scores.halves) >= 0 and np.nanmax(scores.halves) <= 1 and samples.n_units >= 10:
        highest = 1.0  # an unknown metric that behaves as a share
    return max(ends[0], lowest), min(ends[1], highest)
