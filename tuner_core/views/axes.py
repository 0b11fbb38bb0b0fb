"""Place parameter values and scores on matplotlib axes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import ticker
from numpy.typing import NDArray

from tuner_core.basics.values import is_number, printable
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.trials.trial import Trial
from tuner_core.views.texts import short_name, show_metric, show_param, show_value

Array = NDArray[np.float64]

_MAX_TICKS = 15
_APART = 0.2  # of a range: how far beyond it a value that is no number lies


def literal(text: str) -> str:
    """Return text that matplotlib won't read as mathematics."""
    return printable(text).replace("$", r"\$")


class Axis:
    """One parameter's place on an axis, for every trial."""

    def __init__(self, result: ResultFields, name: str) -> None:
        self.name, self.label, self.scale = name, literal(short_name(result, name)), result.scales[name]
        having = [trial for trial in result.trials if name in trial.params]
        self._numbers = [value for trial in having if is_number(value := trial.params[name])]
        self.scale = self.scale if self._numbers else "category"
        self._text = partial(show_param, result, name=name, width=999)
        self.varies = len(having) < len(result.trials) or len(set(map(self._text, having))) > 1
        ordered = sorted(having, key=lambda trial: _numbers_first(trial.params[name]))
        texts = dict.fromkeys(self._text(trial) for trial in ordered if self._is_labelled(trial))
        self._places = {text: self._place(index) for index, text in enumerate(texts)}
        self.is_all_numbers = not self._places

    def _is_labelled(self, trial: Trial) -> bool:
        return self.scale == "category" or not is_number(trial.params[self.name])

    def _place(self, index: int) -> float:
        """Return where a label goes. On a range, that is beyond its end: a start may bring None or text."""
        if self.scale == "category":
            return index
        low, high, steps = float(min(self._numbers)), float(max(self._numbers)), _APART * (index + 1)
        if self.scale == "log" and low > 0:
            return high * math.pow(max(high / low, 2), steps)
        return high + steps * (high - low or abs(high) or 1)

    def positions(self, trials: Sequence[Trial]) -> Array:
        """Return each trial's position, or NaN where the parameter belongs to another alternative."""
        return np.array([self._position(trial) for trial in trials], dtype=float)

    def _position(self, trial: Trial) -> Any:
        if self.name not in trial.params:
            return math.nan
        return self._places[self._text(trial)] if self._is_labelled(trial) else trial.params[self.name]

    def dress(self, ax: Any, which: str) -> None:
        """Set the label, scale and ticks of the "x" or "y" axis."""
        axis = getattr(ax, f"{which}axis")
        axis.set_label_text(self.label)
        if self.scale != "category":
            self._dress_range(ax, which)
        elif self._places:
            step = math.ceil(len(self._places) / _MAX_TICKS)
            labels = [literal(show_value(text, 24)) for text in self._places][::step]
            slant = {"rotation": 25, "ha": "right"} if which == "x" and len("".join(labels)) > 30 else {}
            axis.set_ticks(range(0, len(self._places), step), labels, **slant)
            ax.set(**{f"{which}lim": (-0.5, len(self._places) - 0.5)})

    def _dress_range(self, ax: Any, which: str) -> None:
        axis = getattr(ax, f"{which}axis")
        if self.scale == "log":
            if not np.isfinite(axis.get_data_interval()).all():  # no trial has both parameters, so nothing is drawn
                ax.set(**{f"{which}lim": (min(self._numbers) / 2, 2 * max(self._numbers))})
            make_log(ax, which)
        elif all(isinstance(value, int) for value in self._numbers):
            axis.get_major_locator().set_params(integer=True)
        if self._places:
            low, high = axis.get_view_interval()[0], max(self._numbers)
            ticks = {f"{tick:g}": tick for tick in axis.get_majorticklocs() if low <= tick <= high} | self._places
            axis.set_ticks(list(ticks.values()), [literal(show_value(text, 24)) for text in ticks])
            axis.set_ticks([], minor=True)


def make_log(ax: Any, which: str) -> None:
    """Put the "x" or "y" axis on a log scale. Under two decades it gets plain labels: matplotlib's would overprint."""
    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    low, high = axis.get_view_interval()
    axis.set_minor_formatter(ticker.NullFormatter())
    if high < 100 * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)) if high > 6 * low else ticker.MaxNLocator(4))
        axis.set_major_formatter("{x:g}")


def _numbers_first(value: Any) -> tuple[int, Any]:
    """Order values as in [3, 5, None]."""
    return (0, value) if is_number(value) else (1, 0)


def read(result: ResultFields, scores: Sequence[float]) -> Array:
    """Return scores as people read them: an error with its natural sign."""
    return np.array([-score if result.negated else score for score in scores], dtype=float)


def score_label(result: ResultFields) -> str:
    """Return the label of a score axis."""
    return literal(show_metric(result))


def zoom(ax: Any, result: ResultFields, scores: Sequence[float]) -> None:
    """Cut off the few disasters that would flatten all other scores into a line."""
    finite = np.array([score for score in scores if math.isfinite(score)])
    if len(finite) < 8:
        return
    top = finite.max()
    floor = top - 6 * (top - np.quantile(finite, 0.4))
    if finite.min() < floor < top:
        ax.set_ylim(sorted(read(result, [floor, top + 0.08 * (top - floor)])))
        ax.set_title(f"worse, and off the scale: {(finite < floor).sum()}", loc="right", fontsize="small")
