"""Set rows aside for models that stop early, and refuse the ways of stopping that would go wrong."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from tuner_core.adapters.adapter import ModelAdapter, adapter_of
from tuner_core.basics.errors import PluginError
from tuner_core.model.building import components, final_step, is_skipped, last_model, transforms_target
from tuner_core.model.early_stopping import stops_early
from tuner_core.model.folds import Folds, FoldShape, Splits
from tuner_core.model.routing import routing_enabled
from tuner_core.model.rows import Index
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.gaps import Gap, declared_gap, observed_gap
from tuner_core.prepare.splitting.hold_out import hold_out
from tuner_core.prepare.splitting.layout import Dataset, Layout

_SHARES = (0.15, 0.15, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)  # of the training rows, tried in turn until the classes will do


def with_stops(folds: Folds, cv: CVOption, rows: Dataset, models: Sequence[Any]) -> Folds:
    """Return the folds, with rows to stop by if some candidate needs them."""
    params = rows.data.fit_params
    layout = rows.layout
    has_ties = layout.groups is not None or layout.times is not None or layout.has_hidden_ties
    shape = FoldShape(max(len(train) for train, _ in folds.splits), has_ties)
    folds = replace(folds, shape=shape)
    for model in models:
        _refuse_skipped_steps(model, params)
        _refuse_out_of_reach(model, params, shape)
    stopping = [model for model in models if stops_early(model, params, shape)]
    if not stopping:
        return folds
    for model in stopping:
        _refuse_incomplete(adapter_of(last_model(model)[1]))
    try:
        return replace(folds, stops=_stops(folds, cv, rows, stopping))
    except ValueError:
        untied = shape._replace(has_ties=False)
        if any(stops_early(model, params, untied) for model in stopping):
            raise
        return replace(folds, shape=untied)  # these models can set rows aside by themselves


def _refuse_incomplete(adapter: ModelAdapter) -> None:
    for name in "fit_with_stopping", "prepare_refit":
        if getattr(type(adapter), name) is getattr(ModelAdapter, name):
            raise PluginError(f"The adapter {type(adapter).__name__} has stops_early, so it needs {name} too.")


def _stops(folds: Folds, cv: CVOption, rows: Dataset, models: Sequence[Any]) -> Splits:
    """Divide the training rows of each fold, and then all rows."""
    params = rows.data.fit_params
    layout = rows.layout
    if routing_enabled() and params and any(final_step(model)[0] for model in models):
        raise ValueError(
            f"A model in a pipeline can't stop early while {', '.join(params)} is routed to it: turn metadata "
            "routing off, and name each fit parameter's step, as in step__parameter."
        )
    gap = declared_gap(cv, layout)
    if layout.is_forward:
        gap = gap.at_least(observed_gap(folds.splits, layout))

    trains = [train for train, _ in folds.splits]
    trains.append(np.arange(layout.n_rows))
    return [_divide(train, rows, gap, cv) for train in trains]


def _divide(train: Index, rows: Dataset, gap: Gap, cv: CVOption) -> tuple[Index, Index]:
    """Divide training rows into those to fit on and those to stop by."""
    layout = rows.layout.take(train)
    for kept, aside in _divisions(train, rows, gap, cv):
        if _has_the_classes(layout, kept, aside):
            return train[kept], train[aside]
    if layout.has_hidden_ties:
        raise ValueError(
            f"cv={cv} can't set any of a fold's {len(train)} training rows aside for early stopping, and other rows "
            "might mix what it keeps apart. Pass what it goes by as groups= or time=, or turn early stopping off "
            "and tune the rounds."
        )
    raise ValueError(
        f"A fold's {len(train)} training rows can't spare any for early stopping: they are too few, or the "
        "latest rows or the groups that could be spared hold one class. Turn it off, and tune the rounds."
    )


def _divisions(train: Index, rows: Dataset, gap: Gap, cv: CVOption) -> Iterator[tuple[Index, Index]]:
    """Yield the ways to divide training rows: those of a user's own splitter, and then Tuner's, if they are safe."""
    if rows.rows_to_stop_by:
        yield from rows.rows_to_stop_by(train, _SHARES[0])
    if rows.layout.has_hidden_ties:
        return
    layout = rows.layout.take(train)
    for attempt, share in enumerate(_SHARES):
        with suppress(ValueError):
            yield hold_out(layout, share, gap, replace(cv, seed=(cv.seed or 0) + attempt))


def _has_the_classes(layout: Layout, kept: Index, aside: Index) -> bool:
    """Tell whether the rows to stop by have several classes, all of which the model gets to learn."""
    if layout.classes is None:
        return True
    classes = np.unique(layout.classes[aside])
    return len(classes) > 1 and bool(np.isin(classes, layout.classes[kept]).all())


def _refuse_skipped_steps(model: Any, params: Mapping[str, Any]) -> None:
    evaluation_sets = _evaluation_parameters(model) if params else ()
    for name, value in params.items():
        own = name.rpartition("__")[2]
        if own in evaluation_sets and value is not None and (step := _skipped_step(model, own)):
            raise ValueError(
                f"The fit parameter {name!r} would reach the model without passing through the step {step!r}, so it "
                "would stop by rows unlike those that it learns from. Drop it, and keep early stopping on: "
                "rows are then set aside from each fold, and go through the steps."
            )


def _evaluation_parameters(model: Any) -> set[str]:
    """Return the fit parameters that hold rows to stop by. A model without an adapter may have the usual one."""
    return {"eval_set"}.union(*(adapter_of(part).evaluation_parameters for part in components(model)))


def _skipped_step(model: Any, parameter: str) -> str | None:
    if transforms_target(model):
        changes_y = model.transformer is not None or model.func is not None
        return type(model).__name__ if changes_y else _skipped_step(model.regressor, parameter)
    if not isinstance(model, Pipeline) or not model.steps:
        return None
    if parameter not in (getattr(model, "transform_input", None) or ()):
        for name, step in model.steps[:-1]:
            if not is_skipped(step) and not hasattr(step, "fit_resample"):
                return str(name)
    return _skipped_step(model.steps[-1][1], parameter)


def _refuse_out_of_reach(model: Any, params: Mapping[str, Any], shape: FoldShape) -> None:
    """Refuse a model that would fail every fit, as its wrapper gives it no rows to stop by."""
    last = last_model(model)[1]
    if not type(last).__module__.startswith("sklearn."):  # any other wrapper may bring such rows
        return
    for part in components(last):
        adapter = adapter_of(part)
        has_rows = any(name.endswith(adapter.evaluation_parameters) for name in params)
        if part is not last and adapter.needs_rows_to_stop_by and not has_rows and stops_early(part, {}, shape):
            raise ValueError(
                f"{type(part).__name__} can't stop early within {type(last).__name__}, which gives it no rows to "
                "stop by: turn early stopping off, and tune the rounds."
            )
