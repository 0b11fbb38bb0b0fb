"""Lay out a plot on a figure. Each kind draws on the axes that it is given."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from tuner_core.basics.errors import unknown_name_message
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.space.nested import named_parts
from tuner_core.views.plots.parameters import coverage, curve, importance, parameter_names
from tuner_core.views.plots.scores import history, rounds, tradeoff
from tuner_core.views.tables import metric_names
from tuner_core.views.tradeoffs import is_negated_metric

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
    """Show a figure that is a notebook cell's value. Close it, as the notebook shows all open figures afterwards."""
    from IPython.display import display
    from matplotlib import pyplot

    del vars(figure)["_ipython_display_"]
    pyplot.close(figure)
    display(figure)


def draw(result: ResultFields, kind: str, new_figure: Callable[..., Figure], ax: Any = None, **options: Any) -> Figure:
    """Draw a plot on `ax`, or on a figure that `new_figure` makes. The `options` go to the function in `PLOTS`."""
    if kind not in PLOTS:
        raise ValueError(unknown_name_message("plot", kind, PLOTS))
    if not result.trials:
        raise ValueError("There are no trials to plot.")

    if kind != "tradeoff":  # That plot takes `metric` itself, for its second axis.
        metric = options.pop("metric", None)
        if metric is not None:
            result = _with_selecting_metric(result, metric)
    result = _with_nested_ranges_as_parameters(result)

    panels = _curve_panels(result, options) if kind == "curve" else [options]
    if ax is None:
        return _draw_panels(result, kind, panels, new_figure)

    first_panel = panels[0]
    if len(panels) > 1:
        raise ValueError(f"ax= holds one panel: name a parameter, as in params={first_panel['params']!r}.")
    PLOTS[kind](result, ax, **first_panel)
    return ax.get_figure(root=True)  # type: ignore[no-any-return]


def _with_selecting_metric(result: ResultFields, metric: str) -> ResultFields:
    """Return a result as if another of its metrics had been the first. A loss may be named without "neg_"."""
    known = metric_names(result.trials)
    name = metric if metric in known else f"neg_{metric}"
    if name not in known:
        raise ValueError(unknown_name_message("metric", metric, known))
    if name == result.metric:
        return result

    changed = copy.copy(result)
    changed.metric = name
    changed.negated = is_negated_metric(result, name)
    changed.trials = [trial.by_metric(name) for trial in result.trials]
    return changed


def _with_nested_ranges_as_parameters(result: ResultFields) -> ResultFields:
    """Return a result in which each range inside a tuple or a dict is a parameter of its own, such as "sizes[0]"."""
    containers = set()
    for name in result.scales:
        outer_name = name.partition("[")[0]
        if name.endswith("]") and outer_name in result.scales:
            containers.add(outer_name)
    if not containers:
        return result

    changed = copy.copy(result)
    changed.scales = {name: scale for name, scale in result.scales.items() if name not in containers}
    changed.trials = []
    for trial in result.trials:
        params = dict(trial.params)
        for container in containers & params.keys():
            for name, value in named_parts(container, params[container]):
                if name in changed.scales:
                    params[name] = value
        with_new_params = trial.renamed(trial.number, params, trial.key, trial.family, result.limits)
        changed.trials.append(with_new_params)
    return changed


def _curve_panels(result: ResultFields, options: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the options for each panel of the "curve" plot, which has one for each parameter."""
    names = parameter_names(result, options.get("params"))
    if not names:
        raise ValueError("The space has no parameter to draw a curve against.")
    return [options | {"params": name} for name in names[:_MAX_PANELS]]


def _draw_panels(
    result: ResultFields, kind: str, panels: list[dict[str, Any]], new_figure: Callable[..., Figure]
) -> Figure:
    """Draw a grid with a panel for each set of options. It has up to three columns, but four panels make a square."""
    n_panels = len(panels)
    n_columns = 2 if n_panels == 4 else min(n_panels, 3)
    n_rows = math.ceil(n_panels / n_columns)
    inches = (6.4, 4.2) if n_panels == 1 else (4.2 * n_columns, 3.3 * n_rows)
    figure = new_figure(figsize=inches, layout="constrained")

    for number, options in enumerate(panels, start=1):
        ax = figure.add_subplot(n_rows, n_columns, number)
        PLOTS[kind](result, ax, **options)
    if n_panels > 1:
        _share_y_label(figure)
        _share_legend(figure)
    return figure


def _share_y_label(figure: Figure) -> None:
    """Keep the label of the y axis only in the first column, with any remark in brackets on a line of its own."""
    for ax in figure.axes:
        if ax.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            ax.set_ylabel(ax.get_ylabel().replace(" (", "\n("))
        else:
            ax.set_ylabel("")


def _share_legend(figure: Figure) -> None:
    """Replace the panels' legends by one above them all, where it covers no point."""
    handle_by_label: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        handle_by_label.update(zip(labels, handles, strict=True))
        legend = ax.get_legend()
        if legend:
            legend.remove()

    figure.legend(
        list(handle_by_label.values()),
        list(handle_by_label),
        loc="outside upper center",
        ncols=4,
        fontsize="small",
        frameon=False,
    )
