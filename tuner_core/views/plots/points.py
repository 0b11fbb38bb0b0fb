"""Which trials the plots draw as points, at what height, and in what style.

A trial's height is its mean score. For a trial that lacks some folds, it is an estimate of the mean on all of them.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tuner_core.contracts.result_fields import ModelTrials, ResultFields
from tuner_core.trials.ranking import can_win
from tuner_core.trials.trial import PARTIAL, Trial
from tuner_core.views.plots.axes import literal, natural_scores, score_label
from tuner_core.views.tables import ranked, winner_of

Style = dict[str, Any]  # Arguments for matplotlib's `scatter`.

STYLE_BY_STATUS: dict[str, Style] = {
    "dropped": {"s": 14, "color": "0.65", "linewidths": 0},
    "pending": {"s": 14, "color": "lightsteelblue", "linewidths": 0},
    "complete": {"s": 24, "color": "tab:blue", "linewidths": 0},
}
FAILED_STYLE: Style = {"marker": "x", "color": "tab:red", "s": 24, "label": "failed"}
OUTSIDE_STYLE: Style = {"s": 20, "facecolors": "none", "edgecolors": "tab:red", "label": "outside the limits"}
WINNER_STYLE: Style = {"marker": "*", "s": 200, "color": "tab:orange", "edgecolors": "k", "zorder": 5}
_MODEL_COLOURS = ("tab:blue", "tab:green", "tab:purple", "tab:brown", "tab:pink", "tab:olive", "tab:cyan")


class RoundHeight(NamedTuple):
    """How far a trial had come after a round, and its height then."""

    fraction: float
    n_folds: int
    height: float


def one_per_family(result: ResultFields) -> list[Trial]:
    """Return the best trial of each family, in the order proposed. The winner always stands for its own family."""
    best_by_family = {}
    winner = winner_of(result)
    if winner is not None:
        best_by_family[winner.family] = winner
    for trial in ranked(result.trials):
        best_by_family.setdefault(trial.family, trial)
    return [best_by_family[family] for family in sorted(best_by_family)]


def with_status(result: ResultFields, status: str) -> list[Trial]:
    """Return those trials of `one_per_family` that have the given status."""
    return [trial for trial in one_per_family(result) if trial.status == status]


def family_order(result: ResultFields) -> dict[int, int]:
    """Return each family's position in the order proposed, from 1."""
    trials = one_per_family(result)
    return {trial.family: position for position, trial in enumerate(trials, start=1)}


def is_outside_limits(trial: Trial) -> bool:
    """Tell whether a trial has a score, and breaks a limit."""
    return trial.status != "failed" and not trial.is_within_limits


def heights_of(result: ResultFields, trials: list[Trial]) -> dict[Trial, float]:
    """Return the height of each trial that hasn't failed."""
    corrections = _fold_corrections(result)
    heights = {}
    for trial in trials:
        lacks_only_folds = trial.status in PARTIAL and trial.fraction == 1
        if lacks_only_folds:
            heights[trial] = corrections[trial].estimate(trial, trial.mean_score, trial.splits)
        elif trial.status != "failed":
            heights[trial] = trial.mean_score
    return heights


def heights_by_round(result: ResultFields, trials: list[Trial]) -> dict[Trial, list[RoundHeight]]:
    """Return each trial's height after each round that it took part in."""
    corrections = _fold_corrections(result)
    heights: dict[Trial, list[RoundHeight]] = {}
    for trial in trials:
        heights[trial] = []
        for fraction, n_folds, score in trial.rounds:
            height = score
            if fraction == 1:
                splits_so_far = trial.splits_by_round[:n_folds]
                height = corrections[trial].estimate(trial, score, splits_so_far)
            heights[trial].append(RoundHeight(fraction, n_folds, height))
    return heights


class _FoldCorrection:
    """Estimates a trial's mean score on all folds from its mean on some.

    Folds differ in how easy they are, so a trial that was dropped after an easy one would be drawn above the winner.
    The trial at `best_index` in the result shows how easy each fold is. If it scored 0.9 on the first fold and 0.8 on
    average, then a score of 0.85 on the first fold alone counts as 0.75.

    The estimate for a dropped or pending trial has a ceiling: the best mean among those of `trials` that can win.
    """

    def __init__(self, result: ResultFields, best_index: int | None, trials: Sequence[Trial]) -> None:
        self._ease_by_split = np.zeros(result.n_splits)
        if best_index is not None:
            best = result.trials[best_index]
            if best.status == "complete":
                self._ease_by_split = np.subtract(best.scores, best.mean_score)

        # In another metric than the selecting one, trials have no `rounds`, and there is no ceiling.
        eligible = [trial for trial in trials if can_win(trial) and trial.rounds]
        self._ceiling = max((trial.mean_score for trial in eligible), default=math.inf)

    def estimate(self, trial: Trial, score: float, splits: Sequence[int]) -> float:
        """Return the estimate for a trial whose mean on `splits` is `score`."""
        ease = self._ease_by_split[list(splits)].mean()
        estimate = float(score - ease)
        # A fold where the best trial was unlucky doesn't show that a dropped one is better.
        if trial.status in PARTIAL and not is_outside_limits(trial):
            return min(estimate, self._ceiling)
        return estimate


def _fold_corrections(result: ResultFields) -> dict[Trial, _FoldCorrection]:
    """Return each trial's correction. It goes by the winner, or with several models by its own model's best trial."""
    by_winner = _FoldCorrection(result, result.best_index, result.trials)
    corrections = dict.fromkeys(result.trials, by_winner)
    for model in result.models:
        if model.best is not None:
            trials = [result.trials[index] for index in model.places]
            by_model = _FoldCorrection(result, model.best, trials)
            corrections |= dict.fromkeys(trials, by_model)
    return corrections


def scatter_scores(
    result: ResultFields,
    ax: Any,
    x_of: Callable[[Sequence[Trial]], Any],
    models: Sequence[ModelTrials] = (),
) -> list[float]:
    """Draw a point for each family, and return their heights.

    `x_of` gives the positions of some trials on the x axis. If there are `models`, each gets a colour of its own.
    """
    heights = heights_of(result, one_per_family(result))

    def draw(trials: Sequence[Trial], style: Style) -> None:
        if trials:
            scores = [heights[trial] for trial in trials]
            ax.scatter(x_of(trials), natural_scores(result, scores), **style)

    for status, style in STYLE_BY_STATUS.items():
        trials = [trial for trial in heights if trial.status == status and not is_outside_limits(trial)]
        if not models:
            draw(trials, style | {"label": status})
        for model in models:
            trials_of_model = {result.trials[index] for index in model.places}
            matching = [trial for trial in trials if trial in trials_of_model]
            draw(matching, style | _model_style(result, model, status))

    outside = [trial for trial in heights if is_outside_limits(trial)]
    draw(outside, OUTSIDE_STYLE)
    failed = with_status(result, "failed")
    if failed:
        mark_failures(ax, x_of(failed))
    _mark_winner(result, ax, x_of)

    ax.set_ylabel(score_label(result))
    return list(heights.values())


def _model_style(result: ResultFields, model: ModelTrials, status: str) -> Style:
    number = result.models.index(model)
    colour = _MODEL_COLOURS[number % len(_MODEL_COLOURS)]
    if status == "complete":
        return {"color": colour, "alpha": 1, "label": literal(model.label)}
    return {"color": colour, "alpha": 0.4, "label": literal(f"{model.label}, {status}")}


def _mark_winner(result: ResultFields, ax: Any, x_of: Callable[[Sequence[Trial]], Any]) -> None:
    winner = winner_of(result)
    if winner is None:
        return
    x = x_of([winner])
    if np.isnan(x).all():  # The winner lacks the parameter on this axis.
        return
    y = natural_scores(result, [winner.mean_score])
    ax.scatter(x, y, label="winner", **WINNER_STYLE)


def mark_failures(ax: Any, x: Any) -> None:
    """Put crosses along the bottom, as failed trials have no score."""
    y = [0.02] * len(x)  # This is a share of the height of the axes.
    ax.plot(x, y, "x", c="tab:red", label="failed", transform=ax.get_xaxis_transform())
