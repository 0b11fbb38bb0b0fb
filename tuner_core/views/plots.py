"""The plots. Each draws on the axes that it is given."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance

from tuner_core.errors import unknown
from tuner_core.result_fields import ResultFields
from tuner_core.trials import Trial, can_win
from tuner_core.values import counted
from tuner_core.views.axes import Axis, literal, read, score_label, zoom
from tuner_core.views.drawn import heights, in_metric, one_per_family
from tuner_core.views.tradeoffs import Measure, front, measures

_MARKS: dict[str, dict[str, Any]] = {
    "dropped": {"s": 14, "color": "0.65", "linewidths": 0},
    "complete": {"s": 24, "color": "tab:blue", "linewidths": 0},
}
_FAILED: dict[str, Any] = {"marker": "x", "color": "tab:red", "s": 24, "label": "failed"}
_OUTSIDE, _HOLLOW = "outside the limits", {"s": 20, "facecolors": "none", "edgecolors": "tab:red", "linewidths": 0.7}
_WINNER: dict[str, Any] = {"marker": "*", "s": 200, "color": "tab:orange", "edgecolors": "k", "zorder": 5}
_MAX_PANELS = 12


def show(result: ResultFields, kind: str, ax: Any = None, **options: Any) -> Figure:
    """Draw a plot on a pyplot figure, so that `plt.show()` and notebooks display it."""
    from matplotlib import pyplot

    figure = draw(result, kind, pyplot.figure, ax, **options)
    if ax is None and "inline" in pyplot.get_backend():
        vars(figure)["_ipython_display_"] = partial(_display_once, figure)
    return figure


def _display_once(figure: Figure) -> None:
    """Show a figure that is a cell's value, and keep the notebook from showing it again as an open one."""
    from IPython.display import display
    from matplotlib import pyplot

    del vars(figure)["_ipython_display_"]
    pyplot.close(figure)
    display(figure)


def draw(result: ResultFields, kind: str, new_figure: Callable[..., Figure], ax: Any = None, **options: Any) -> Figure:
    """Draw a plot on `ax`, or on a new figure."""
    if kind not in PLOTS:
        raise ValueError(unknown("plot", kind, PLOTS))
    if not result.trials:
        raise ValueError("There are no trials to plot.")
    if kind != "tradeoff" and (metric := options.pop("metric", None)) is not None:
        result = in_metric(result, metric)
    panels = [options]
    if kind == "curve":
        panels = [{**options, "params": name} for name in _names(result, options.get("params"))[:_MAX_PANELS]]
        if not panels:
            raise ValueError("The space has no parameter to draw a curve against.")
    if ax is not None:
        if len(panels) > 1:
            raise ValueError(f"ax= holds one panel: name a parameter, as in params={panels[0]['params']!r}.")
        PLOTS[kind](result, ax, **panels[0])
        return ax.get_figure(root=True)  # type: ignore[no-any-return]
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    figure = new_figure(figsize=(6.4, 4.2) if len(panels) == 1 else (4.2 * columns, 3.3 * rows), layout="constrained")
    for index, panel in enumerate(panels, 1):
        PLOTS[kind](result, figure.add_subplot(rows, columns, index), **panel)
    for later in figure.axes[1:]:
        if later.get_legend():
            later.get_legend().remove()  # type: ignore[union-attr]
    return figure


def _names(result: ResultFields, params: str | Sequence[str] | None) -> list[str]:
    if params is None:
        return [name for name in result.scales if Axis(result, name).varies] or list(result.scales)
    names = [params] if isinstance(params, str) else list(params)
    for name in names:
        if name not in result.scales:
            raise ValueError(unknown("parameter", name, result.scales))
    return names


def _with(result: ResultFields, status: str) -> list[Trial]:
    return [trial for trial in one_per_family(result) if trial.status == status]


def _scatter(result: ResultFields, ax: Any, place: Callable[[Sequence[Trial]], Any]) -> list[float]:
    """Draw every candidate's score, and return them. Failed trials have none, so they lie along the bottom."""
    height = heights(result, one_per_family(result))
    kinds: dict[str, list[Trial]] = {kind: [] for kind in (*_MARKS, _OUTSIDE)}
    for trial in height:
        kinds[_OUTSIDE if trial.excess else trial.status].append(trial)
    for kind, trials in kinds.items():
        if trials:
            marks = _MARKS.get(kind, _HOLLOW)
            ax.scatter(place(trials), read(result, [height[trial] for trial in trials]), label=kind, **marks)
    if failed := _with(result, "failed"):
        ax.plot(
            place(failed), [0.02] * len(failed), "x", c="tab:red", label="failed", transform=ax.get_xaxis_transform()
        )
    if result.best_index is not None:
        winner = result.trials[result.best_index]
        ax.scatter(place([winner]), read(result, [winner.mean_score]), label="winner", **_WINNER)
    ax.set_ylabel(score_label(result))
    return list(height.values())


def _history(result: ResultFields, ax: Any, by: str = "trials") -> None:
    if by not in ("trials", "time"):
        raise ValueError(unknown("value of by", by, ["trials", "time"]))

    def place(trials: Sequence[Trial]) -> list[float]:
        return [trial.finished if by == "time" else order[trial.family] for trial in trials]

    order = _order(result)
    scores = _scatter(result, ax, place)
    if complete := sorted(filter(can_win, one_per_family(result)), key=lambda trial: place([trial])):
        best = np.maximum.accumulate([trial.mean_score for trial in complete])
        ends = [*place(complete), max(place(result.trials))]
        ax.step(ends, read(result, [*best, best[-1]]), where="post", color="tab:orange", label="best so far")
    if by == "trials":
        ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set_xlabel("seconds" if by == "time" else "trial")
    zoom(ax, result, scores)
    ax.legend(fontsize="small")


def _order(result: ResultFields) -> dict[int, int]:
    return {trial.family: place for place, trial in enumerate(one_per_family(result), 1)}


def _coverage(result: ResultFields, ax: Any, params: Sequence[str] | None = None) -> None:
    names = _names(result, params)
    if not names or (params is not None and len(names) != 2):
        raise ValueError('The coverage plot takes two parameters, as in params=["C", "gamma"].')
    axes = [Axis(result, name) for name in names]
    if params is None and len(axes) > 2:  # the winner's, that most trials have, numbers before categories
        axes = list(max(itertools.combinations(axes, 2), key=lambda pair: _shown(result, pair)))

    def place(trials: Sequence[Trial]) -> list[Any]:
        return [*(axis.positions(trials) for axis in axes), [order[trial.family] for trial in trials]][:2]

    order, height = _order(result), heights(result, one_per_family(result))
    if scored := sorted(height, key=height.__getitem__):
        scores = read(result, [height[trial] for trial in scored])
        # The worst tenth share a colour, which leaves the scale to the scores that matter.
        low, high = sorted([scores[len(scores) // 10], scores[-1]])
        sizes = [48 if trial.status == "complete" else 16 for trial in scored]
        shades = "viridis_r" if result.negated else "viridis"
        dots = ax.scatter(*place(scored), c=scores, s=sizes, vmin=low, vmax=high, cmap=shades, linewidths=0)
        ax.figure.colorbar(dots, ax=ax, label=score_label(result), extend="max" if result.negated else "min")
    if _with(result, "dropped"):
        ax.scatter([], [], label="dropped (small)", **_MARKS["dropped"])
    if failed := _with(result, "failed"):
        ax.scatter(*place(failed), **_FAILED)
    if result.best_index is not None:
        ax.scatter(*place([result.trials[result.best_index]]), label="winner", **_WINNER)
    ax.set_ylabel("trial")
    for axis, which in zip(axes, "xy", strict=False):
        axis.dress(ax, which)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)


def _shown(result: ResultFields, pair: Sequence[Axis]) -> tuple[int, ...]:
    winner = sum(axis.name in (result.best_params or {}) for axis in pair)
    both = sum(all(axis.name in trial.params for axis in pair) for trial in result.trials)
    return winner, both, sum(axis.scale != "category" for axis in pair)


def _curve(result: ResultFields, ax: Any, params: str) -> None:
    axis = Axis(result, params)
    scores = _scatter(result, ax, axis.positions)
    # Each value's best trial makes the line.
    complete = sorted(
        (one for one in _with(result, "complete") if params in one.params), key=lambda one: one.mean_score
    )
    best = dict(sorted(dict(zip(axis.positions(complete), complete, strict=True)).items()))
    alone = len(_names(result, None)) == 1
    joined = axis.scale != "category" and (alone or 2 * len(best) <= len(complete))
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


def _importance(result: ResultFields, ax: Any) -> None:
    """Fit a forest to the scores, and see how much worse it gets with each parameter shuffled."""
    height, rng = heights(result, result.trials), np.random.default_rng(0)
    scored = [trial for trial in height if math.isfinite(height[trial])]
    scored = [scored[index] for index in rng.permutation(len(scored))[:2000]]
    axes = [Axis(result, name) for name in _names(result, None)]
    shares = np.zeros(len(axes))
    if len(scored) > 1 and axes:
        # Scores on different numbers of rows don't compare, but every trial had the first round.
        is_mixed = len({trial.fraction for trial in scored}) > 1 and all(trial.rounds for trial in scored)
        scores = [trial.rounds[0][2] if is_mixed else height[trial] for trial in scored]
        # The worst tenth count alike, so that one disaster doesn't explain everything.
        y = np.maximum(scores, np.quantile(scores, 0.1, method="higher" if len(scores) > 9 else "lower"))
        X = np.column_stack([_filled(axis.positions(scored), rng) for axis in axes])
        forest = RandomForestRegressor(50, random_state=0).fit(X, y)
        shares = permutation_importance(forest, X, y, n_repeats=3, random_state=0).importances_mean.clip(min=0)
    shares, order = shares / (shares.sum() or 1), np.argsort(shares)
    ax.bar_label(ax.barh(range(len(axes)), shares[order]), fmt="{:.0%}", padding=3)
    ax.set_yticks(range(len(axes)), [axes[index].label for index in order])
    ax.set(xlabel="share of the differences between trials", xlim=(0, 1.1))


def _filled(positions: Any, rng: np.random.Generator) -> Any:
    """Return ranks, and random ones where a trial lacks the parameter. A gap would tell which alternative it is."""
    is_absent = np.isnan(positions)
    if is_absent.all():
        return np.zeros(len(positions))
    positions[is_absent] = rng.choice(positions[~is_absent], is_absent.sum())
    return np.unique(positions, return_inverse=True)[1]


def _tradeoff(result: ResultFields, ax: Any, metric: str | None = None) -> None:
    first, *others = measures(result, all_times=True)
    by_name = {name: one for one in others for name in (one.name, one.column.removeprefix("test_"))}
    if metric is not None and metric not in by_name:
        raise ValueError(unknown("metric to set against the first:", metric, {one.name for one in others}))
    limited = [one for one in others if any(limit.column == one.column for limit in result.limits)]
    second = (limited or others)[0] if metric is None else by_name[metric]

    def place(trials: Sequence[Trial]) -> list[float]:
        return [second.value(trial) for trial in trials]

    scores = _scatter(result, ax, place)
    if best := front(result.trials, [first, second]):
        ax.plot(place(best), [first.value(trial) for trial in best], "o-", ms=4, label="unbeaten on both")
    for limit in (one for one in result.limits if one.column == second.column):
        for bound in filter(math.isfinite, (limit.low, limit.high)):
            ax.axvline(bound * limit.sign * second.sign, color="tab:red", linestyle="--", linewidth=1, label="limit")
    values = place([one for one in result.trials if one.status != "failed"])
    if values and 0 < 30 * min(values) < max(values):
        ax.set_xscale("log")
    ax.set_xlabel(_label(second))
    zoom(ax, result, scores)
    ax.legend(fontsize="small")


def _label(measure: Measure) -> str:
    return literal(f"{measure.name} (lower is better)" if measure.is_lower_better else measure.name)


def _rounds(result: ResultFields, ax: Any) -> None:
    if not any(trial.rounds for trial in result.trials):
        raise ValueError("Rounds are recorded only in the selecting metric: leave out metric=.")
    steps = sorted({step[:2] for trial in result.trials for step in trial.rounds})
    place = {step: index for index, step in enumerate(steps)}
    paths = {
        trial: [(place[step[:2]], float(read(result, [step[2]])[0])) for step in trial.rounds]
        for trial in one_per_family(result)
    }
    for status, marks in _MARKS.items():
        lines = [paths[trial] for trial in _with(result, status)]
        ax.add_collection(LineCollection([line for line in lines if len(line) > 1], color=marks["color"], alpha=0.5))
        if points := [point for line in lines for point in line]:
            ax.scatter(*zip(*points, strict=True), label=status, **marks)
    if ends := [paths[trial][-1][0] for trial in _with(result, "failed") if paths[trial]]:
        ax.plot(ends, [0.02] * len(ends), "x", c="tab:red", label="failed", transform=ax.get_xaxis_transform())
    if result.best_index is not None and (path := paths[result.trials[result.best_index]]):
        ax.plot(*zip(*path, strict=True), color="tab:orange", linewidth=2, zorder=4)
        ax.scatter(*path[-1], label="winner", **_WINNER)
    counts = np.bincount([point[0] for path in paths.values() for point in path], minlength=len(steps))
    labels = [
        f"{counted(count, 'trial')}\n{counted(folds, 'fold')}\n{fraction:.0%} of rows"
        for (fraction, folds), count in zip(steps, counts, strict=True)
    ]
    ax.set_xticks(range(len(steps)), labels, fontsize="small" if len(steps) < 8 else "xx-small")
    ax.set(xlim=(-0.5, len(steps) - 0.5), ylabel=score_label(result))
    zoom(ax, result, [step[2] for trial in result.trials for step in trial.rounds])
    ax.legend(fontsize="small")


PLOTS: dict[str, Callable[..., None]] = {
    "history": _history,
    "coverage": _coverage,
    "curve": _curve,
    "importance": _importance,
    "rounds": _rounds,
    "tradeoff": _tradeoff,
}
