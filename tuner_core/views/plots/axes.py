"""Place parameter values and scores on matplotlib axes."""

import math
from collections.abc import Sequence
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
_MAX_LABEL_LENGTH = 24
_LABEL_SPACING = 0.2  # Values that aren't numbers lie beyond a range's end, in steps of this share of its length.
_MIN_SCORES_FOR_OUTLIERS = 8


def literal(text: str) -> str:
    """Return text that matplotlib won't read as mathematics."""
    return printable(text).replace("$", r"\$")


class ParameterAxis:
    """Gives each trial a position on an axis, by its value of one parameter.

    Categories lie at 0, 1, 2 and so on, each with a label. On a range, a number is its own position. Any other value,
    such as the None of a setting in `start_from`, gets a label beyond the end of the range.

    Attributes
    ----------
    scale : str
        The parameter's scale in the space, or "category" if no trial has a number for it.
    varies : bool
        Whether the trials differ in this parameter, or some lack it.
    is_all_numbers : bool
        Whether every value is its own position, so that none has a label.
    """

    def __init__(self, result: ResultFields, name: str) -> None:
        self._result = result
        self.name = name
        self.label = literal(short_name(result, name))

        trials = [trial for trial in result.trials if name in trial.params]
        values = [trial.params[name] for trial in trials]
        self._numbers = [value for value in values if is_number(value)]
        self.scale = result.scales[name] if self._numbers else "category"

        is_sometimes_absent = len(trials) < len(result.trials)
        self.varies = is_sometimes_absent or len({self._text(trial) for trial in trials}) > 1

        trials.sort(key=lambda trial: _numbers_first(trial.params[name]))
        texts = dict.fromkeys(self._text(trial) for trial in trials if self._is_labelled(trial))
        self._position_by_text = {text: self._label_position(index) for index, text in enumerate(texts)}
        self.is_all_numbers = not self._position_by_text

    def positions(self, trials: Sequence[Trial]) -> Array:
        """Return each trial's position, or NaN where the parameter belongs to another alternative of the space."""
        return np.array([self._position(trial) for trial in trials], dtype=float)

    def apply_to(self, ax: Any, which: str) -> None:
        """Set the label, scale and ticks of the "x" or "y" axis."""
        _matplotlib_axis(ax, which).set_label_text(self.label)
        if self.scale != "category":
            self._set_up_range(ax, which)
        elif self._position_by_text:
            self._set_up_categories(ax, which)

    def _text(self, trial: Trial) -> str:
        """Return a trial's value as text, at enough length to tell it from the others."""
        return show_param(self._result, trial, self.name, width=999)

    def _is_labelled(self, trial: Trial) -> bool:
        return self.scale == "category" or not is_number(trial.params[self.name])

    def _position(self, trial: Trial) -> Any:
        if self.name not in trial.params:
            return math.nan
        if self._is_labelled(trial):
            return self._position_by_text[self._text(trial)]
        return trial.params[self.name]

    def _label_position(self, index: int) -> float:
        if self.scale == "category":
            return index

        low = float(min(self._numbers))
        high = float(max(self._numbers))
        share_beyond = _LABEL_SPACING * (index + 1)
        if self.scale == "log" and low > 0:
            ratio = max(high / low, 2)  # A range of a single number still needs a length.
            return high * math.pow(ratio, share_beyond)

        length = high - low
        if length == 0:
            length = abs(high) if high != 0 else 1
        return high + share_beyond * length

    def _set_up_categories(self, ax: Any, which: str) -> None:
        n_categories = len(self._position_by_text)
        step = math.ceil(n_categories / _MAX_TICKS)
        texts = list(self._position_by_text)[::step]
        labels = [_tick_label(text) for text in texts]

        is_crowded = which == "x" and len("".join(labels)) > 30
        slant = {"rotation": 25, "ha": "right"} if is_crowded else {}
        _matplotlib_axis(ax, which).set_ticks(range(0, n_categories, step), labels, **slant)
        _set_limits(ax, which, -0.5, n_categories - 0.5)

    def _set_up_range(self, ax: Any, which: str) -> None:
        axis = _matplotlib_axis(ax, which)
        if self.scale == "log":
            # If no trial has both of a plot's parameters, nothing is drawn, and the axis has no limits to go by.
            has_data = np.isfinite(axis.get_data_interval()).all()
            if not has_data:
                _set_limits(ax, which, min(self._numbers) / 2, 2 * max(self._numbers))
            set_log_scale(ax, which)
        elif all(isinstance(value, int) for value in self._numbers):
            axis.get_major_locator().set_params(integer=True)

        if self._position_by_text:
            self._add_labels_to_range(axis)

    def _add_labels_to_range(self, axis: Any) -> None:
        """Replace the ticks beyond the highest number by those of the labelled values."""
        low, _ = axis.get_view_interval()
        high = max(self._numbers)
        ticks = {f"{tick:g}": tick for tick in axis.get_majorticklocs() if low <= tick <= high}
        ticks |= self._position_by_text

        labels = [_tick_label(text) for text in ticks]
        axis.set_ticks(list(ticks.values()), labels)
        axis.set_ticks([], minor=True)


def set_log_scale(ax: Any, which: str) -> None:
    """Put the "x" or "y" axis on a log scale.

    If it spans less than a factor of 100, it gets plain numbers as labels, since matplotlib's own would overlap.
    """
    ax.set(**{f"{which}scale": "log"})
    axis = _matplotlib_axis(ax, which)
    low, high = axis.get_view_interval()
    axis.set_minor_formatter(ticker.NullFormatter())

    if high < 100 * low:
        if high > 6 * low:
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        else:  # So short a range holds few of the ticks 1, 2, 5, 10 and so on.
            axis.set_major_locator(ticker.MaxNLocator(4))
        axis.set_major_formatter("{x:g}")


def natural_scores(result: ResultFields, scores: Sequence[float]) -> Array:
    """Return scores as people read them: a negated error, such as "neg_log_loss", becomes the error itself."""
    if result.negated:
        scores = [-score for score in scores]
    return np.array(scores, dtype=float)


def score_label(result: ResultFields) -> str:
    """Return the label of a score axis."""
    return literal(show_metric(result))


def hide_outliers(ax: Any, result: ResultFields, scores: Sequence[float]) -> None:
    """Cut the few very bad scores off the y axis, if they would flatten all others into a line."""
    finite = np.array([score for score in scores if math.isfinite(score)])
    if len(finite) < _MIN_SCORES_FOR_OUTLIERS:
        return

    # The best 60% of the scores get at least about a sixth of the axis.
    best = finite.max()
    spread_of_good_scores = best - np.quantile(finite, 0.4)
    floor = best - 6 * spread_of_good_scores
    if finite.min() < floor < best:
        margin = 0.08 * (best - floor)
        limits = natural_scores(result, [floor, best + margin])
        ax.set_ylim(sorted(limits))
        n_hidden = np.count_nonzero(finite < floor)
        ax.set_title(f"worse, and off the scale: {n_hidden}", loc="right", fontsize="small")


def _matplotlib_axis(ax: Any, which: str) -> Any:
    return ax.xaxis if which == "x" else ax.yaxis


def _set_limits(ax: Any, which: str, low: float, high: float) -> None:
    ax.set(**{f"{which}lim": (low, high)})


def _tick_label(text: str) -> str:
    return literal(show_value(text, _MAX_LABEL_LENGTH))


def _numbers_first(value: Any) -> tuple[int, Any]:
    """Return a key that orders values as in [3, 5, None]."""
    if is_number(value):
        return 0, value
    return 1, 0
