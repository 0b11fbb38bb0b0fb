"""Notice a winner that presses against the end of a range."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import stdtrit

from tuner_core import Choice, Dimension, Feature, Finding, Holdout, Int, Real, Result, Search, Trial, is_clear_gain
from tuner_plugins.features.findings.ties import shown_name, tied_with_winner

_LEAST_VALUES = 3  # that must have been tried, to show a slope
_LEAST_RIVALS = 8  # among fewer draws from a long range, the best often lies near an end by chance
_MARGIN = 0.05  # the share of a long range that counts as its end


class Edge(Feature):
    """The best value is at an end of its range, or a model has used nearly all its rounds without stopping early."""

    order = 40

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Name each range that should go further."""
        winner = result.trials[result.best_index]
        if tied := tied_with_winner(result):
            yield from _edges(search, result.trials, tied, winner)
        if "n_rounds" in winner.columns:
            yield from _out_of_rounds(search, winner)


def _edges(search: Search, trials: Sequence[Trial], tied: Sequence[Trial], winner: Trial) -> Iterator[Finding]:
    if (place := search.space.alternative_of(winner.params)) is None:  # a start that lies outside the space
        return
    scored = [trial for trial in trials if trial.status != "failed" and not trial.excess]
    for name, dimension in search.space.alternatives[place].items():
        if not dimension.numeric or dimension.size < 3 or not isinstance(dimension, Real | Int | Choice):
            continue
        rivals = [trial for trial in scored if trial.params.get(name) in dimension]
        if len({trial.params[name] for trial in rivals}) < _LEAST_VALUES:
            continue
        for end, side in enumerate(("lower", "upper")):
            if _presses(end, name, dimension, tied, rivals) and not _is_limit(search, winner, name, dimension, end):
                yield _edge(search, name, winner.params[name], side)


def _edge(search: Search, name: str, value: Any, side: str) -> Finding:
    way = "upwards" if side == "upper" else "downwards"
    is_built_in = isinstance(search.options.space, str)
    advice = f"give a space of your own that goes further {way}" if is_built_in else f"extend the range {way}"
    message = (
        f"The best {shown_name(search, name)}, {f'{value:.4g}' if isinstance(value, float) else value}, is at "
        f"the {side} end of its range, so {advice} and search again."
    )
    return Finding("edge", message)


def _out_of_rounds(search: Search, winner: Trial) -> Iterator[Finding]:
    name, most = search.most_rounds(winner.params) or ("", math.inf)
    if winner.mean("n_rounds") >= (1 - _MARGIN) * most:
        message = f"The winner was still improving after all {most} rounds, so raise {name} and search again."
        yield Finding("edge", message)


def _presses(end: int, name: str, dimension: Dimension, tied: Sequence[Trial], rivals: Sequence[Trial]) -> bool:
    """Tell whether the best scores press against an end. A parameter that doesn't matter lands there by chance."""

    def gap(trial: Trial) -> float:
        value = trial.params.get(name)
        return abs(end - dimension.encode(value)) if value in dimension else 1.0

    outermost = min(rivals, key=gap)
    if any(gap(trial) > max(_MARGIN, min(gap(outermost), 0.25)) for trial in tied):
        return False
    if dimension.size <= 1 / _MARGIN:
        inner = [trial for trial in rivals if trial.params[name] != dimension.decode(end)]
        return all(trial.params[name] == dimension.decode(end) for trial in tied) and _is_ahead(tied[0], inner)
    leaders = sorted(rivals, key=lambda trial: (trial.status != "complete", -trial.mean_score))[: len(rivals) // 5 + 1]
    is_near = bool(np.median([gap(trial) for trial in leaders]) < 0.25)
    return is_near and len(rivals) >= _LEAST_RIVALS and _is_ahead(tied[0], [one for one in rivals if gap(one) > 0.25])


def _is_ahead(winner: Trial, others: Sequence[Trial]) -> bool:
    """Tell whether the winner is ahead of the typical other trial by more than the folds disagree.

    Against the worst of them it would often be so by luck.
    """
    scores_by_fold = defaultdict(list)
    for other in others:
        for fold in set(other.splits) & set(winner.splits):
            scores_by_fold[fold].append(other.scores[fold])
    if not scores_by_fold:
        return not others
    gains = np.array([winner.scores[fold] - np.median(scores) for fold, scores in scores_by_fold.items()])
    if len(winner.splits) == 1:
        return is_clear_gain(winner.mean_score, winner.mean_score - gains[0])
    if len(gains) == 1:
        return bool(gains[0] > 2 * winner.std_score)
    standard_error = gains.std(ddof=1) / math.sqrt(len(gains))
    return bool(gains.mean() > stdtrit(len(gains) - 1, 0.975) * standard_error)


def _is_limit(search: Search, winner: Trial, name: str, dimension: Dimension, end: int) -> bool:
    """Tell whether the range ends where the parameter itself does."""
    value, (path, _, own) = dimension.decode(end), name.rpartition("__")
    if end and own in ("max_features", "n_components", "k") and (value,) == getattr(search.X, "shape", ())[1:]:
        return True
    if not end and own == "n_clusters" and value == 2:  # one cluster can't stand apart
        return True
    model = search.build(winner.params)
    owner = model.get_params().get(path) if path else model
    # scikit-learn's estimators declare their ranges, though not in public. For the others, go by custom.
    ranges = [one for one in getattr(owner, "_parameter_constraints", {}).get(own, ()) if hasattr(one, "closed")]
    if ranges:
        return any(one.is_satisfied_by(value) and not one.is_satisfied_by(_beyond(value, end)) for one in ranges)
    if end:
        return not isinstance(value, Integral) and value == 1 and dimension.decode(0) >= 0 and not dimension.log
    return bool(value == 0 or (isinstance(value, Integral) and value == 1))


def _beyond(value: Any, end: int) -> Any:
    step = 1 if end else -1
    return value + step if isinstance(value, Integral) else math.nextafter(value, step * math.inf)
