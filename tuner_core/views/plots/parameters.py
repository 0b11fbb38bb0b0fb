"""Plots of scores against parameters."""

import inspect
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance

from tuner_core.adapters.curves import ROUNDS_KEPT
from tuner_core.basics.errors import unknown
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.trials.trial import MODEL, PARTIAL, Trial
from tuner_core.views.axes import Axis, read, score_label, zoom
from tuner_core.views.drawn import heights, one_per_family
from tuner_core.views.plots.marks import FAILED, MARKS, OUTSIDE, WINNER, family_order, is_outside, scatter, with_status


def parameter_names(result: ResultFields, params: str | Sequence[str] | None) -> list[str]:
    """Return the names that were asked for, or else those of the parameters that vary."""
    if params is None:
        return [name for name in result.scales if Axis(result, name).varies] or list(result.scales)
    names = [params] if isinstance(params, str) else list(params)
    for name in names:
        if name not in result.scales:
            raise ValueError(unknown("parameter", name, result.scales))
    return names


def coverage(result: ResultFields, ax: Any, params: Sequence[str] | None = None) -> None:
    """Draw where the trials lie in two parameters."""
    names = parameter_names(result, params)
    if not names or (params is not None and len(names) != 2):
        raise ValueError('The coverage plot takes two parameters, as in params=["C", "gamma"].')
    axes = [Axis(result, name) for name in names]
    if params is None and result.models:  # any parameter would hide the models that lack it
        axes = [Axis(result, MODEL)]
    elif params is None and len(axes) > 2:  # the winner's, that most trials have, numbers before categories
        axes = list(max(itertools.combinations(axes, 2), key=lambda pair: _shown(result, pair)))

    def place(trials: Sequence[Trial]) -> list[Any]:
        return [*(axis.positions(trials) for axis in axes), [order[trial.family] for trial in trials]][:2]

    order, height = family_order(result), heights(result, one_per_family(result))
    if scored := sorted(height, key=height.__getitem__):
        scores = read(result, [height[trial] for trial in scored])
        # The worst tenth share a colour, which leaves the scale to the scores that matter.
        low, high = sorted([scores[len(scores) // 10], scores[-1]])
        sizes = [48 if trial.status == "complete" else 16 for trial in scored]
        shades = "viridis_r" if result.negated else "viridis"
        dots = ax.scatter(*place(scored), c=scores, s=sizes, vmin=low, vmax=high, cmap=shades, linewidths=0)
        ax.figure.colorbar(dots, ax=ax, label=score_label(result), extend="max" if result.negated else "min")
    for status in PARTIAL:
        if with_status(result, status):
            ax.scatter([], [], label=f"{status} (small)", **MARKS[status])
    if outside := list(filter(is_outside, height)):
        ax.scatter(*place(outside), **(OUTSIDE | {"s": 110}))
    if failed := with_status(result, "failed"):
        ax.scatter(*place(failed), **FAILED)
    if result.best_index is not None:
        ax.scatter(*place([result.trials[result.best_index]]), label="winner", **WINNER)
    ax.set_ylabel("trials so far")
    for axis, which in zip(axes, "xy", strict=False):
        axis.dress(ax, which)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            fontsize="small",
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=4,
            columnspacing=0.5,
            handletextpad=0.2,
            frameon=False,
        )


def _shown(result: ResultFields, pair: Sequence[Axis]) -> tuple[int, ...]:
    winner = sum(axis.name in (result.best_params or {}) for axis in pair)
    both = sum(all(axis.name in trial.params for axis in pair) for trial in result.trials)
    return winner, both, sum(axis.scale != "category" for axis in pair)


def curve(result: ResultFields, ax: Any, params: str) -> None:
    """Draw the scores against one parameter."""
    axis = Axis(result, params)
    # One name may mean unlike things in two models, as C does.
    owners = [model for model in result.models if any(params in result.trials[place].params for place in model.places)]
    scores = scatter(result, ax, axis.positions, owners if params != MODEL else ())
    # Each value's best trial makes the line.
    complete = sorted(
        (one for one in with_status(result, "complete") if params in one.params), key=lambda one: one.mean_score
    )
    best = dict(sorted(dict(zip(axis.positions(complete), complete, strict=True)).items()))
    alone = len(parameter_names(result, None)) == 1
    joined = axis.is_all_numbers and not result.models and (alone or 2 * len(best) <= len(complete))
    if joined:
        means = read(result, [trial.mean_score for trial in best.values()])
        spreads = np.array([trial.std_score for trial in best.values()])
        ax.plot(list(best), means, color="tab:blue")
        ax.fill_between(list(best), means - spreads, means + spreads, color="tab:blue", alpha=0.15, linewidth=0)
    training = [trial.mean(f"train_{trial.metric}") for trial in best.values()]
    if not np.isnan(training).all():
        ax.plot(list(best), read(result, training), "s-" if joined else "s", c="tab:green", ms=3, label="training")
    axis.dress(ax, "x")
    zoom(ax, result, [*scores, *training])
    ax.legend(fontsize="small")


def importance(result: ResultFields, ax: Any) -> None:
    """Fit a forest to the scores, and see how much worse it gets with each parameter shuffled."""
    height, rng = heights(result, result.trials), np.random.default_rng(0)
    scored = [trial for trial in height if math.isfinite(height[trial])]
    scored = [scored[index] for index in rng.permutation(len(scored))[:2000]]
    axes = [Axis(result, name) for name in parameter_names(result, None) if not _came_from_curves(name, scored)]
    shares = np.zeros(len(axes))
    if len(scored) > 1 and axes:
        # Scores on different numbers of rows don't compare, but every trial had the first round.
        is_mixed = len({trial.fraction for trial in scored}) > 1 and all(trial.rounds for trial in scored)
        scores = [trial.rounds[0][2] if is_mixed else height[trial] for trial in scored]
        # The worst tenth count alike, so that one disaster doesn't explain everything.
        y = np.maximum(scores, np.quantile(scores, 0.1, method="higher" if len(scores) > 9 else "lower"))
        X = np.column_stack([_filled(axis.positions(scored), rng) for axis in axes])
        # Without its wrappers, which a tracker's autologging adds: this isn't one of the user's models.
        forest = inspect.unwrap(RandomForestRegressor.fit)(RandomForestRegressor(50, random_state=0), X, y)
        shares = permutation_importance(forest, X, y, n_repeats=3, random_state=0).importances_mean.clip(min=0)
    shares, order = shares / (shares.sum() or 1), np.argsort(shares)
    ax.bar_label(ax.barh(range(len(axes)), shares[order]), fmt="{:.0%}", padding=3)
    ax.set_yticks(range(len(axes)), [axes[index].label for index in order])
    ax.set(xlabel="share of the differences between trials", xlim=(0, 1.1))


def _came_from_curves(name: str, trials: Sequence[Trial]) -> bool:
    """Tell whether a parameter holds the rounds that the fits settled on, which follow a score and don't cause it."""
    settled = [trial for trial in trials if ROUNDS_KEPT in trial.columns and name in trial.params]
    return bool(settled) and all(trial.params[name] == trial.column(ROUNDS_KEPT)[0] for trial in settled)


def _filled(positions: Any, rng: np.random.Generator) -> Any:
    """Return ranks, and random ones where a trial lacks the parameter. A gap would tell which alternative it is."""
    is_absent = np.isnan(positions)
    if is_absent.all():
        return np.zeros(len(positions))
    positions[is_absent] = rng.choice(positions[~is_absent], is_absent.sum())
    return np.unique(positions, return_inverse=True)[1]
