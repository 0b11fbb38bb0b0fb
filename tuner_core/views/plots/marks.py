"""How every plot marks a trial."""

from collections.abc import Callable, Sequence
from typing import Any

from tuner_core.result_fields import ResultFields
from tuner_core.trials import Trial
from tuner_core.views.axes import read, score_label
from tuner_core.views.drawn import heights, one_per_family

MARKS: dict[str, dict[str, Any]] = {
    "dropped": {"s": 14, "color": "0.65", "linewidths": 0},
    "complete": {"s": 24, "color": "tab:blue", "linewidths": 0},
}
FAILED: dict[str, Any] = {"marker": "x", "color": "tab:red", "s": 24, "label": "failed"}
OUTSIDE: dict[str, Any] = {"s": 20, "facecolors": "none", "edgecolors": "tab:red", "label": "outside the limits"}
WINNER: dict[str, Any] = {"marker": "*", "s": 200, "color": "tab:orange", "edgecolors": "k", "zorder": 5}


def with_status(result: ResultFields, status: str) -> list[Trial]:
    """Return the candidates that have a status."""
    return [trial for trial in one_per_family(result) if trial.status == status]


def is_outside(trial: Trial) -> bool:
    """Tell whether a trial has a score, and breaks a limit."""
    return trial.status != "failed" and trial.excess > 0


def family_order(result: ResultFields) -> dict[int, int]:
    """Return each family's place among the candidates, from 1."""
    return {trial.family: place for place, trial in enumerate(one_per_family(result), 1)}


def scatter(result: ResultFields, ax: Any, place: Callable[[Sequence[Trial]], Any]) -> list[float]:
    """Draw every candidate's score, and return them."""
    height = heights(result, one_per_family(result))
    groups = [
        ([trial for trial in height if trial.status == status and not trial.excess], marks | {"label": status})
        for status, marks in MARKS.items()
    ]
    for trials, marks in [*groups, (list(filter(is_outside, height)), OUTSIDE)]:
        if trials:
            ax.scatter(place(trials), read(result, [height[trial] for trial in trials]), **marks)
    if failed := with_status(result, "failed"):
        mark_failures(ax, place(failed))
    if result.best_index is not None:
        winner = result.trials[result.best_index]
        ax.scatter(place([winner]), read(result, [winner.mean_score]), label="winner", **WINNER)
    ax.set_ylabel(score_label(result))
    return list(height.values())


def mark_failures(ax: Any, places: Any) -> None:
    """Put crosses along the bottom, as failed trials have no score."""
    ax.plot(places, [0.02] * len(places), "x", c="tab:red", label="failed", transform=ax.get_xaxis_transform())
