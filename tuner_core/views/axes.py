"""Place parameter values and scores on matplotlib axes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import ticker
from numpy.typing import NDArray

from tuner_core.result_fields import ResultFields
from tuner_core.trials import Trial
from tuner_core.values import is_number, printable
from tuner_core.views.texts import short_name, show_metric, show_param, show_value

Array = NDArray[np.float64]

_MAX_TICKS = 15


def literal(text: str) -> str:
    """Return text that matplotlib won't read as mathematics."""
    return printable(text).replace("$", r"\$")


class Axis:
    """One parameter's place on an axis, for every trial."""

    def __init__(self, result: ResultFields, name: str) -> None:
        self.name, self.label, self.scale = name, literal(short_name(result, name)), result.scales[name]
        having = list(filter(self.shows, result.trials))
        self._whole = all(isinstance(trial.params[name], int) for trial in having)
        self._text = partial(show_param, result, name=name, width=999)
        self.varies = len(having) < len(result.trials) or len(set(map(self._text, having))) > 1
        ordered = sorted(having, key=lambda trial: _numbers_first(trial.params[name]))
        texts = dict.fromkeys(map(self._text, ordered)) if self.scale == "category" else {}
        self._places = {text: place for place, text in enumerate(texts)}

    def shows(self, trial: Trial) -> bool:
        """Tell whether a trial has a place: not without the parameter, nor on a range without a number."""
        params = trial.params
        return self.name in params and (self.scale == "category" or is_number(params[self.name]))

    def positions(self, trials: Sequence[Trial]) -> Array:
        """Return each trial's position, or NaN where it has none."""
        return np.array([self._position(trial) for trial in trials], dtype=float)

    def _position(self, trial: Trial) -> Any:
        if not self.shows(trial):
            return math.nan
        return self._places[self._text(trial)] if self._places else trial.params[self.name]

    def dress(self, ax: Any, which: str) -> None:
        """Set the label, scale and ticks of the "x" or "y" axis."""
        axis = getattr(ax, f"{which}axis")
        axis.set_label_text(self.label)
        if self.scale == "log":
            make_log(ax, which)
        elif self._places:
            step = math.ceil(len(self._places) / _MAX_TICKS)
            labels = [literal(show_value(text, 24)) for text in self._places][::step]
            slant = {"rotation": 25, "ha": "right"} if which == "x" and len("".join(labels)) > 30 else {}
            axis.set_ticks(range(0, len(self._places), step), labels, **slant)
            ax.set(**{f"{which}lim": (-0.5, len(self._places) - 0.5)})
        elif self._whole:
            axis.get_major_locator().set_params(integer=True)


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
