"""Plots of the scores against the order of the trials, against the rounds, and against a second metric."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import LineCollection

from tuner_core.basics.errors import unknown_name_message
from tuner_core.basics.values import counted
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.trials.ranking import can_win
from tuner_core.trials.trial import Trial
from tuner_core.views.plots.axes import hide_outliers, literal, natural_scores, score_label, set_log_scale
from tuner_core.views.plots.points import (
    OUTSIDE_STYLE,
    STYLE_BY_STATUS,
    WINNER_STYLE,
    family_order,
    heights_by_round,
    is_outside_limits,
    mark_failures,
    one_per_family,
    scatter_scores,
    with_status,
)
from tuner_core.views.tables import winner_of
from tuner_core.views.tradeoffs import Measure, measures, pareto_front

_RATIO_FOR_LOG_SCALE = 30  # A second metric gets a log scale if its largest value is over so many times its smallest.


class _Point(NamedTuple):
    """A point of the plot of rounds."""

    x: int
    y: float


def history(result: ResultFields, ax: Any, by: str = "trials") -> None:
    """Draw the scores in the order of the trials, or by time."""
    if by not in ("trials", "time"):
        raise ValueError(unknown_name_message("value of by", by, ["trials", "time"]))
    order = family_order(result)

    def x_of(trials: Sequence[Trial]) -> list[float]:
        if by == "time":
            return [trial.finished for trial in trials]
        return [order[trial.family] for trial in trials]

    heights = scatter_scores(result, ax, x_of)

    eligible = [trial for trial in one_per_family(result) if can_win(trial)]
    eligible.sort(key=lambda trial: x_of([trial]))
    if eligible:
        best_so_far = np.maximum.accumulate([trial.mean_score for trial in eligible])
        # One more point carries the line on to the end of the search.
        x = [*x_of(eligible), max(x_of(result.trials))]
        y = natural_scores(result, [*best_so_far, best_so_far[-1]])
        ax.step(x, y, where="post", color="tab:orange", label="best so far")

    if by == "time":
        ax.set_xlabel("seconds")
    else:
        ax.xaxis.get_major_locator().set_params(integer=True)
        ax.set_xlabel("trials so far")
    hide_outliers(ax, result, heights)
    ax.legend(fontsize="small")


def round_sizes(result: ResultFields) -> list[tuple[float, int]]:
    """Return each fraction of the rows and number of folds that some trial had after a round, in rising order."""
    sizes = set()
    for trial in result.trials:
        for fraction, n_folds, _ in trial.rounds:
            sizes.add((fraction, n_folds))
    return sorted(sizes)


def rounds(result: ResultFields, ax: Any) -> None:
    """Draw each candidate's height from round to round: its mean score, or an estimate of that on all folds."""
    sizes = round_sizes(result)
    if not sizes:
        raise ValueError("Rounds are recorded only in the selecting metric: leave out metric=.")
    x_by_size = {size: x for x, size in enumerate(sizes)}

    paths: dict[Trial, list[_Point]] = {}
    heights = []
    for trial, round_heights in heights_by_round(result, one_per_family(result)).items():
        paths[trial] = []
        for fraction, n_folds, height in round_heights:
            (y,) = natural_scores(result, [height])
            paths[trial].append(_Point(x_by_size[fraction, n_folds], float(y)))
            heights.append(height)

    _draw_paths(result, ax, paths)
    _mark_ends_of_paths(result, ax, paths)
    _label_rounds(result, ax, sizes, paths)
    hide_outliers(ax, result, heights)
    ax.legend(fontsize="small")


def _draw_paths(result: ResultFields, ax: Any, paths: dict[Trial, list[_Point]]) -> None:
    for status, style in STYLE_BY_STATUS.items():
        lines = []
        points = []
        for trial in with_status(result, status):
            path = paths[trial]
            points += path
            if len(path) > 1:
                lines.append(path)

        ax.add_collection(LineCollection(lines, color=style["color"], alpha=0.5))
        if points:
            x, y = zip(*points, strict=True)
            ax.scatter(x, y, label=status, **style)


def _mark_ends_of_paths(result: ResultFields, ax: Any, paths: dict[Trial, list[_Point]]) -> None:
    """Mark the last points of the trials outside the limits, of the failed ones and of the winner."""
    last_points = {trial: path[-1] for trial, path in paths.items() if path}

    outside = [point for trial, point in last_points.items() if is_outside_limits(trial)]
    if outside:
        x, y = zip(*outside, strict=True)
        ring_style = OUTSIDE_STYLE | {"s": 70}
        ax.scatter(x, y, **ring_style)

    failed = [point for trial, point in last_points.items() if trial.status == "failed"]
    if failed:
        mark_failures(ax, [point.x for point in failed])

    winner = winner_of(result)
    if winner in last_points:
        x, y = zip(*paths[winner], strict=True)
        ax.plot(x, y, color="tab:orange", linewidth=2, zorder=4)
        ax.scatter(x[-1], y[-1], label="winner", **WINNER_STYLE)


def _label_rounds(
    result: ResultFields, ax: Any, sizes: list[tuple[float, int]], paths: dict[Trial, list[_Point]]
) -> None:
    n_rounds = len(sizes)
    trial_counts = [0] * n_rounds
    for path in paths.values():
        for point in path:
            trial_counts[point.x] += 1

    resource = literal(result.resource)
    labels = []
    for (fraction, n_folds), n_trials in zip(sizes, trial_counts, strict=True):
        lines = [counted(n_trials, "trial"), counted(n_folds, "fold"), f"{fraction:.0%} of {resource}"]
        labels.append("\n".join(lines))

    font_size = "small" if n_rounds < 8 else "xx-small"
    ax.set_xticks(range(n_rounds), labels, fontsize=font_size)
    ax.set(xlim=(-0.5, n_rounds - 0.5), ylabel=score_label(result))


def tradeoff(result: ResultFields, ax: Any, metric: str | None = None) -> None:
    """Draw the selecting metric against another, with the trials that are unbeaten on both."""
    first, *others = measures(result, all_times=True)
    second = _second_measure(result, others, metric)

    def x_of(trials: Sequence[Trial]) -> list[float]:
        return [second.value(trial) for trial in trials]

    heights = scatter_scores(result, ax, x_of)
    unbeaten = pareto_front(result.trials, [first, second])
    if unbeaten:
        y = [first.value(trial) for trial in unbeaten]
        ax.plot(x_of(unbeaten), y, zorder=0, label="unbeaten on both")
    _draw_limits(result, ax, second)

    scored = [trial for trial in result.trials if trial.status != "failed"]
    x = x_of(scored)
    if x and min(x) > 0 and max(x) > _RATIO_FOR_LOG_SCALE * min(x):
        set_log_scale(ax, "x")

    remark = " (lower is better)" if second.is_lower_better else ""
    ax.set_xlabel(literal(second.name + remark))
    hide_outliers(ax, result, heights)
    ax.legend(fontsize="small")


def _second_measure(result: ResultFields, others: list[Measure], metric: str | None) -> Measure:
    """Return the measure that `metric` names. By default it is the first that has a limit, or else the first of all."""
    if metric is None:
        limited_columns = {limit.column for limit in result.limits}
        for measure in others:
            if measure.column in limited_columns:
                return measure
        return others[0]

    # An error may be named with or without "neg_".
    by_name = {}
    for measure in others:
        by_name[measure.name] = measure
        by_name[measure.column.removeprefix("test_")] = measure
    if metric not in by_name:
        known = {measure.name for measure in others}
        raise ValueError(unknown_name_message("metric to set against the first:", metric, known))
    return by_name[metric]


def _draw_limits(result: ResultFields, ax: Any, measure: Measure) -> None:
    """Draw a vertical line at each bound on a measure."""
    for limit in result.limits:
        if limit.column != measure.column:
            continue
        for bound in (limit.low, limit.high):
            if math.isfinite(bound):
                # The first sign turns the bound into a value of the column, and the second into one of the axis.
                x = bound * limit.sign * measure.sign
                ax.axvline(x, color="tab:red", linestyle="--", linewidth=1, label="limit")
