"""How every plot marks a trial."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tuner_core.contracts.result_fields import ModelTrials, ResultFields
from tuner_core.trials.trial import Trial
from tuner_core.views.axes import literal, read, score_label
from tuner_core.views.drawn import heights, one_per_family

MARKS: dict[str, dict[str, Any]] = {
    "dropped": {"s": 14, "color": "0.65", "linewidths": 0},
    "pending": {"s": 14, "color": "lightsteelblue", "linewidths": 0},
    "complete": {"s": 24, "color": "tab:blue", "linewidths": 0},
}
FAILED: dict[str, Any] = {"marker": "x", "color": "tab:red", "s": 24, "label": "failed"}
OUTSIDE: dict[str, Any] = {"s": 20, "facecolors": "none", "edgecolors": "tab:red", "label": "outside the limits"}
WINNER: dict[str, Any] = {"marker": "*", "s": 200, "color": "tab:orange", "edgecolors": "k", "zorder": 5}
_MODEL_COLOURS = ("tab:blue", "tab:green", "tab:purple", "tab:brown", "tab:pink", "tab:olive", "tab:cyan")


def with_status(result: ResultFields, status: str) -> list[Trial]:
    """Return the candidates that have a status."""
    return [trial for trial in one_per_family(result) if trial.status == status]


def is_outside(trial: Trial) -> bool:
    """Tell whether a trial has a score, and breaks a limit."""
    return trial.status != "failed" and trial.excess > 0


def family_order(result: ResultFields) -> dict[int, int]:
    """Return each family's place among the candidates, from 1."""
    return {trial.family: place for place, trial in enumerate(one_per_family(result), 1)}


def scatter(
    result: ResultFields, ax: Any, place: Callable[[Sequence[Trial]], Any], models: Sequence[ModelTrials] = ()
) -> list[float]:
    """Draw every candidate's score, and return them. Each of some `models` gets a colour of its own."""
    height = heights(result, one_per_family(result))
    groups = [
        ([trial for trial in height if trial.status == status and not trial.excess], marks | {"label": status})
        for status, marks in MARKS.items()
    ]
    if models:
        groups = [part for trials, marks in groups for part in _by_model(result, models, trials, marks)]
    for trials, marks in [*groups, (list(filter(is_outside, height)), OUTSIDE)]:
        if trials:
            ax.scatter(place(trials), read(result, [height[trial] for trial in trials]), **marks)
    if failed := with_status(result, "failed"):
        mark_failures(ax, place(failed))
    winner = None if result.best_index is None else result.trials[result.best_index]
    if winner is not None and not np.isnan(place([winner])).all():  # It may lack this parameter.
        ax.scatter(place([winner]), read(result, [winner.mean_score]), label="winner", **WINNER)
    ax.set_ylabel(score_label(result))
    return list(height.values())


def _by_model(
    result: ResultFields, models: Sequence[ModelTrials], trials: Sequence[Trial], marks: dict[str, Any]
) -> Iterator[tuple[list[Trial], dict[str, Any]]]:
    for model in models:
        own = {result.trials[place] for place in model.places}
        colour = _MODEL_COLOURS[result.models.index(model) % len(_MODEL_COLOURS)]
        is_complete = marks["label"] == "complete"
        label = literal(model.label if is_complete else f"{model.label}, {marks['label']}")
        style = {"color": colour, "alpha": 1 if is_complete else 0.4, "label": label}
        yield [trial for trial in trials if trial in own], marks | style


def mark_failures(ax: Any, places: Any) -> None:
    """Put crosses along the bottom, as failed trials have no score."""
    ax.plot(places, [0.02] * len(places), "x", c="tab:red", label="failed", transform=ax.get_xaxis_transform())
