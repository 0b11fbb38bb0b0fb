"""Plots of how a search went."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from tuner_core.basics.errors import unknown
from tuner_core.basics.values import counted
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.trials.ranking import can_win
from tuner_core.trials.trial import Trial
from tuner_core.views.axes import literal, read, score_label, zoom
from tuner_core.views.drawn import heights_by_round, one_per_family
from tuner_core.views.plots.marks import (
    MARKS,
    OUTSIDE,
    WINNER,
    family_order,
    is_outside,
    mark_failures,
    scatter,
    with_status,
)


def history(result: ResultFields, ax: Any, by: str = "trials") -> None:
    """Draw the scores in the order of the trials, or by time."""
    if by not in ("trials", "time"):
        raise ValueError(unknown("value of by", by, ["trials", "time"]))

    def place(trials: Sequence[Trial]) -> list[float]:
        return [trial.finished if by == "time" else order[trial.family] for trial in trials]

    order = family_order(result)
    scores = scatter(result, ax, place)
    if complete := sorted(filter(can_win, one_per_family(result)), key=lambda trial: place([trial])):
        best = np.maximum.accumulate([trial.mean_score for trial in complete])
        ends = [*place(complete), max(place(result.trials))]
        ax.step(ends, read(result, [*best, best[-1]]), where="post", color="tab:orange", label="best so far")
    if by == "trials":
        ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set_xlabel("seconds" if by == "time" else "trials so far")
    zoom(ax, result, scores)
    ax.legend(fontsize="small")


def rounds(result: ResultFields, ax: Any) -> None:
    """Draw each candidate's mean score from round to round."""
    if not any(trial.rounds for trial in result.trials):
        raise ValueError("Rounds are recorded only in the selecting metric: leave out metric=.")
    steps = sorted({step[:2] for trial in result.trials for step in trial.rounds})
    place = {step: index for index, step in enumerate(steps)}
    standings = heights_by_round(result, one_per_family(result))
    paths = {
        trial: [(place[step[:2]], float(read(result, [step[2]])[0])) for step in own]
        for trial, own in standings.items()
    }
    for status, marks in MARKS.items():
        lines = [paths[trial] for trial in with_status(result, status)]
        ax.add_collection(LineCollection([line for line in lines if len(line) > 1], color=marks["color"], alpha=0.5))
        if points := [point for line in lines for point in line]:
            ax.scatter(*zip(*points, strict=True), label=status, **marks)
    if rings := [path[-1] for trial, path in paths.items() if path and is_outside(trial)]:
        ax.scatter(*zip(*rings, strict=True), **(OUTSIDE | {"s": 70}))
    if ends := [paths[trial][-1][0] for trial in with_status(result, "failed") if paths[trial]]:
        mark_failures(ax, ends)
    if result.best_index is not None and (path := paths[result.trials[result.best_index]]):
        ax.plot(*zip(*path, strict=True), color="tab:orange", linewidth=2, zorder=4)
        ax.scatter(*path[-1], label="winner", **WINNER)
    counts = np.bincount([point[0] for path in paths.values() for point in path], minlength=len(steps))
    labels = [
        f"{counted(count, 'trial')}\n{counted(folds, 'fold')}\n{fraction:.0%} of {literal(result.resource)}"
        for (fraction, folds), count in zip(steps, counts, strict=True)
    ]
    ax.set_xticks(range(len(steps)), labels, fontsize="small" if len(steps) < 8 else "xx-small")
    ax.set(xlim=(-0.5, len(steps) - 0.5), ylabel=score_label(result))
    zoom(ax, result, [step[2] for own in standings.values() for step in own])
    ax.legend(fontsize="small")
