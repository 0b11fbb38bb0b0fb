"""Plots of scores against parameters.

A trial's *height* is its mean score or, if it lacks some folds, an estimate of its mean on all of them.
"""

import inspect
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance

from tuner_core.adapters.curves import ROUNDS_KEPT
from tuner_core.basics.errors import unknown_name_message
from tuner_core.contracts.result_fields import ModelTrials, ResultFields
from tuner_core.trials.trial import MODEL, PARTIAL, Trial
from tuner_core.views.plots.axes import Array, ParameterAxis, hide_outliers, natural_scores, score_label
from tuner_core.views.plots.points import (
    FAILED_STYLE,
    OUTSIDE_STYLE,
    STYLE_BY_STATUS,
    WINNER_STYLE,
    family_order,
    heights_of,
    is_outside_limits,
    one_per_family,
    scatter_scores,
    with_status,
)
from tuner_core.views.tables import winner_of

_MAX_TRIALS_FOR_IMPORTANCE = 2000


def parameter_names(result: ResultFields, params: str | Sequence[str] | None) -> list[str]:
    """Return the names that were asked for. By default, return the parameters that vary, or all if none does."""
    if params is None:
        varying = [name for name in result.scales if ParameterAxis(result, name).varies]
        return varying if varying else list(result.scales)

    names = [params] if isinstance(params, str) else list(params)
    for name in names:
        if name not in result.scales:
            raise ValueError(unknown_name_message("parameter", name, result.scales))
    return names


def coverage(result: ResultFields, ax: Any, params: Sequence[str] | None = None) -> None:
    """Draw where the trials lie in two parameters. With only one, the y axis has the order of the trials."""
    axes = _coverage_axes(result, params)
    order = family_order(result)

    def x_and_y(trials: Sequence[Trial]) -> tuple[Any, Any]:
        x = axes[0].positions(trials)
        if len(axes) > 1:
            return x, axes[1].positions(trials)
        return x, [order[trial.family] for trial in trials]

    heights = heights_of(result, one_per_family(result))
    if heights:
        _scatter_in_colour(result, ax, heights, x_and_y)
    for status in PARTIAL:
        if with_status(result, status):  # An empty scatter adds a legend entry for the small dots of such trials.
            ax.scatter([], [], label=f"{status} (small)", **STYLE_BY_STATUS[status])

    outside = [trial for trial in heights if is_outside_limits(trial)]
    if outside:
        ring_style = OUTSIDE_STYLE | {"s": 110}
        ax.scatter(*x_and_y(outside), **ring_style)
    failed = with_status(result, "failed")
    if failed:
        ax.scatter(*x_and_y(failed), **FAILED_STYLE)
    winner = winner_of(result)
    if winner is not None:
        ax.scatter(*x_and_y([winner]), label="winner", **WINNER_STYLE)

    ax.set_ylabel("trials so far")  # A second parameter replaces this.
    for axis, which in zip(axes, "xy", strict=False):
        axis.apply_to(ax, which)
    _add_legend_above(ax)


def _coverage_axes(result: ResultFields, params: Sequence[str] | None) -> list[ParameterAxis]:
    """Return the one or two axes of the coverage plot."""
    names = parameter_names(result, params)
    has_wrong_count = params is not None and len(names) != 2
    if not names or has_wrong_count:
        raise ValueError('The coverage plot takes two parameters, as in params=["C", "gamma"].')
    if params is None and result.models:  # Any other parameter would hide the models that lack it.
        return [ParameterAxis(result, MODEL)]

    axes = [ParameterAxis(result, name) for name in names]
    if len(axes) <= 2:
        return axes
    pairs = itertools.combinations(axes, 2)
    best_pair = max(pairs, key=lambda pair: _pair_priority(result, pair))
    return list(best_pair)


def _pair_priority(result: ResultFields, pair: tuple[ParameterAxis, ParameterAxis]) -> tuple[int, int, int]:
    """Prefer the parameters that the winner has, then those that most trials have, then numbers to categories."""
    best_params = result.best_params or {}
    in_winner = [axis for axis in pair if axis.name in best_params]
    names = {axis.name for axis in pair}
    trials_with_both = [trial for trial in result.trials if names <= trial.params.keys()]
    numeric = [axis for axis in pair if axis.scale != "category"]
    return len(in_winner), len(trials_with_both), len(numeric)


def _scatter_in_colour(
    result: ResultFields,
    ax: Any,
    heights: dict[Trial, float],
    x_and_y: Callable[[Sequence[Trial]], tuple[Any, Any]],
) -> None:
    """Draw a dot for each trial, the better ones brighter and on top, and a colour bar."""
    trials = sorted(heights, key=heights.__getitem__)
    scores = natural_scores(result, [heights[trial] for trial in trials])
    sizes = [48 if trial.status == "complete" else 16 for trial in trials]

    # The worst tenth share a colour, which leaves the scale to the scores that matter.
    worst_on_scale = scores[len(scores) // 10]
    best = scores[-1]
    low, high = sorted([worst_on_scale, best])
    colour_map = "viridis_r" if result.negated else "viridis"
    worse_end = "max" if result.negated else "min"

    x, y = x_and_y(trials)
    dots = ax.scatter(x, y, c=scores, s=sizes, vmin=low, vmax=high, cmap=colour_map, linewidths=0)
    ax.figure.colorbar(dots, ax=ax, label=score_label(result), extend=worse_end)


def _add_legend_above(ax: Any) -> None:
    handles, _ = ax.get_legend_handles_labels()
    if handles:
        ax.legend(
            fontsize="small",
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=4,
            columnspacing=0.5,
            handletextpad=0.2,
            frameon=False,
        )


def curve(result: ResultFields, ax: Any, params: str) -> None:
    """Draw the scores against the one parameter that `params` names, with a line through each value's best trial."""
    axis = ParameterAxis(result, params)
    heights = scatter_scores(result, ax, axis.positions, _models_to_colour(result, params))

    complete = [trial for trial in with_status(result, "complete") if params in trial.params]
    x, best_trials = _best_at_each_position(axis, complete)

    # A line is drawn only if nothing else varies, or if the values have two trials each on average.
    is_only_parameter = len(parameter_names(result, None)) == 1
    values_repeat = 2 * len(best_trials) <= len(complete)
    has_line = axis.is_all_numbers and not result.models and (is_only_parameter or values_repeat)
    if has_line:
        means = natural_scores(result, [trial.mean_score for trial in best_trials])
        spreads = np.array([trial.std_score for trial in best_trials])
        ax.plot(x, means, color="tab:blue")
        ax.fill_between(x, means - spreads, means + spreads, color="tab:blue", alpha=0.15, linewidth=0)

    train_scores = [trial.mean(f"train_{trial.metric}") for trial in best_trials]
    if not np.isnan(train_scores).all():
        squares = "s-" if has_line else "s"
        ax.plot(x, natural_scores(result, train_scores), squares, c="tab:green", ms=3, label="training")

    axis.apply_to(ax, "x")
    hide_outliers(ax, result, heights + train_scores)
    ax.legend(fontsize="small")


def _models_to_colour(result: ResultFields, name: str) -> list[ModelTrials]:
    """Return the models that have a parameter. One name may mean unlike things in two models, as C does."""
    if name == MODEL:
        return []
    models = []
    for model in result.models:
        trials = (result.trials[index] for index in model.places)
        if any(name in trial.params for trial in trials):
            models.append(model)
    return models


def _best_at_each_position(axis: ParameterAxis, trials: Sequence[Trial]) -> tuple[list[float], list[Trial]]:
    """Return the positions that some trials have on an axis, in rising order, and the best trial at each."""
    worst_first = sorted(trials, key=lambda trial: trial.mean_score)
    # At each position, a better trial overwrites a worse one.
    best_by_position = dict(zip(axis.positions(worst_first), worst_first, strict=True))
    positions = sorted(best_by_position)
    return positions, [best_by_position[position] for position in positions]


def importance(result: ResultFields, ax: Any) -> None:
    """Fit a forest to the scores, and draw how much worse it gets with each parameter shuffled."""
    rng = np.random.default_rng(0)
    heights = heights_of(result, result.trials)
    scored = [trial for trial in heights if math.isfinite(heights[trial])]
    sample = rng.permutation(len(scored))[:_MAX_TRIALS_FOR_IMPORTANCE]
    trials = [scored[index] for index in sample]

    names = [name for name in parameter_names(result, None) if not _is_set_by_fits(name, trials)]
    axes = [ParameterAxis(result, name) for name in names]
    importances = np.zeros(len(axes))
    if len(trials) > 1 and axes:
        y = _scores_to_explain(trials, heights)
        X = np.column_stack([_ranks_filled_in(axis.positions(trials), rng) for axis in axes])
        importances = _permutation_importances(X, y)

    order = np.argsort(importances)
    total = importances.sum()
    shares = importances / total if total else importances

    bars = ax.barh(range(len(axes)), shares[order])
    ax.bar_label(bars, fmt="{:.0%}", padding=3)
    ax.set_yticks(range(len(axes)), [axes[index].label for index in order])
    ax.set(xlabel="share of the differences between trials", xlim=(0, 1.1))


def _is_set_by_fits(name: str, trials: Sequence[Trial]) -> bool:
    """Tell whether a parameter is a booster's number of rounds, as found by its fits.

    Such a value follows from the scores, and so can't explain them.
    """
    settled = [trial for trial in trials if ROUNDS_KEPT in trial.columns and name in trial.params]
    if not settled:
        return False
    return all(trial.params[name] == trial.column(ROUNDS_KEPT)[0] for trial in settled)


def _scores_to_explain(trials: Sequence[Trial], heights: dict[Trial, float]) -> Any:
    # Scores on different numbers of rows don't compare, so each trial's score from the scheduler's first round is used.
    fractions = {trial.fraction for trial in trials}
    if len(fractions) > 1 and all(trial.rounds for trial in trials):
        first_rounds = [trial.rounds[0] for trial in trials]
        scores = [score for _fraction, _n_folds, score in first_rounds]
    else:
        scores = [heights[trial] for trial in trials]

    # The worst tenth count alike, so that one disaster doesn't explain everything. Fewer than ten stay as they are.
    floor = np.quantile(scores, 0.1, method="higher" if len(scores) >= 10 else "lower")
    return np.maximum(scores, floor)


def _ranks_filled_in(positions: Array, rng: np.random.Generator) -> Any:
    """Return the ranks of a parameter's values, with a random one for each trial that lacks the parameter.

    A missing value would tell the forest which alternative of the space a trial is from, and so seem important.
    """
    is_absent = np.isnan(positions)
    if is_absent.all():
        return np.zeros(len(positions))
    positions[is_absent] = rng.choice(positions[~is_absent], is_absent.sum())
    _, ranks = np.unique(positions, return_inverse=True)
    return ranks


def _permutation_importances(X: Any, y: Any) -> Any:
    # A tracker's autologging wraps `fit`. The wrappers are left out, because this isn't one of the user's models.
    fit = inspect.unwrap(RandomForestRegressor.fit)
    forest = fit(RandomForestRegressor(n_estimators=50, random_state=0), X, y)
    importances = permutation_importance(forest, X, y, n_repeats=3, random_state=0)
    return importances.importances_mean.clip(min=0)
