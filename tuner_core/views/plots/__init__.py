"""Lay out a plot on a figure. Each kind draws on the axes that it is given."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from tuner_core.basics.errors import unknown
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.views.drawn import in_metric, with_ranges_apart
from tuner_core.views.plots.course import history, rounds
from tuner_core.views.plots.parameters import coverage, curve, importance, parameter_names
from tuner_core.views.plots.tradeoff import tradeoff

PLOTS: dict[str, Callable[..., None]] = {
    "history": history,
    "coverage": coverage,
    "curve": curve,
    "importance": importance,
    "rounds": rounds,
    "tradeoff": tradeoff,
}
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
    result = with_ranges_apart(result)
    panels = [options]
    if kind == "curve":
        panels = [{**options, "params": name} for name in parameter_names(result, options.get("params"))[:_MAX_PANELS]]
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
    if len(panels) > 1:
        for one in figure.axes:
            is_first = one.get_subplotspec().is_first_col()  # type: ignore[union-attr]
            one.set_ylabel(one.get_ylabel().replace(" (", "\n(") if is_first else "")
        _share_legend(figure)
    return figure


def _share_legend(figure: Figure) -> None:
    """Replace the panels' legends by one above them all, where it covers no point."""
    handles: dict[str, Any] = {}
    for ax in figure.axes:
        its_handles, labels = ax.get_legend_handles_labels()
        handles.update(zip(labels, its_handles, strict=True))
        if legend := ax.get_legend():
            legend.remove()
    figure.legend(
        list(handles.values()), list(handles), loc="outside upper center", ncols=4, fontsize="small", frameon=False
    )
