"""Set rows aside for models that stop early, and refuse the ways of stopping that would go wrong.

A model that stops early watches its score on rows that it doesn't learn from. Those can't be the rows that its fold
is scored on, which would flatter it. So each fold's training rows are divided again, as the test rows were held out.

Rows have *ties* if groups or time make them depend on each other. The ties are *hidden* if they are known only to the
user's own splitter.
"""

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
from tuner_core.prepare.spaces import without_steps
from tuner_core.prepare.splitting.cv import CVOption
from tuner_core.prepare.splitting.gaps import Gap, declared_gap, observed_gap
from tuner_core.prepare.splitting.hold_out import hold_out
from tuner_core.prepare.splitting.layout import Dataset, Layout

# These shares of the training rows are tried in turn, each with another seed, until `_has_the_classes` holds.
_SHARES = (0.15, 0.15, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)


def with_stops(folds: Folds, cv: CVOption, dataset: Dataset, models: Sequence[Any]) -> Folds:
    """Return the folds with their `shape`, and with rows to stop by if some candidate needs them."""
    params = dataset.data.fit_params
    n_rows = max(len(train) for train, _ in folds.splits)
    shape = FoldShape(n_rows, dataset.layout.has_ties)
    folds = replace(folds, shape=shape)
    for model in models:
        _refuse_skipped_steps(model, params)
        _refuse_stopping_within_wrapper(model, params, shape)

    stopping_models = [model for model in models if stops_early(model, params, shape)]
    if not stopping_models:
        return folds
    for model in stopping_models:
        _, last = last_model(model)
        _refuse_incomplete(adapter_of(last))

    try:
        return replace(folds, stops=_stops(folds, cv, dataset, stopping_models))
    except ValueError:
        # No rows can be spared. Some models wanted them only because their own choice of rows would ignore groups or
        # time. If all are such models, they are left to choose after all, by a shape that claims to have no ties.
        untied = shape._replace(has_ties=False)
        if any(stops_early(model, params, untied) for model in stopping_models):
            raise
        return replace(folds, shape=untied)


def _refuse_incomplete(adapter: ModelAdapter) -> None:
    for name in ("fit_with_stopping", "prepare_refit"):
        is_inherited = getattr(type(adapter), name) is getattr(ModelAdapter, name)
        if is_inherited:
            raise PluginError(f"The adapter {type(adapter).__name__} has stops_early, so it needs {name} too.")


def _stops(folds: Folds, cv: CVOption, dataset: Dataset, models: Sequence[Any]) -> Splits:
    """Return rows to fit on and rows to stop by: a pair for each fold, and a last pair that divides all rows."""
    params = dataset.data.fit_params
    layout = dataset.layout
    if routing_enabled() and params and any(map(_is_in_pipeline, models)):
        raise ValueError(
            f"A model in a pipeline can't stop early while {', '.join(params)} is routed to it: turn metadata "
            "routing off, and name each fit parameter's step, as in step__parameter."
        )

    gap = declared_gap(cv, layout)
    if layout.is_forward:  # The latest rows are set aside, behind at least the gap in time that the folds keep.
        gap = gap.at_least(observed_gap(folds.splits, layout))

    trains = [train for train, _ in folds.splits]
    trains.append(np.arange(layout.n_rows))
    return [_divide(train, dataset, gap, cv) for train in trains]


def _is_in_pipeline(model: Any) -> bool:
    path, _ = final_step(model)
    return bool(path)


def _divide(train: Index, dataset: Dataset, gap: Gap, cv: CVOption) -> tuple[Index, Index]:
    """Divide training rows into those to fit on and those to stop by."""
    layout = dataset.layout.take(train)
    for kept, aside in _divisions(train, dataset, gap, cv):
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


def _divisions(train: Index, dataset: Dataset, gap: Gap, cv: CVOption) -> Iterator[tuple[Index, Index]]:
    """Yield the ways to divide training rows: those of a user's own splitter, then Tuner's unless ties are hidden."""
    if dataset.rows_to_stop_by:
        yield from dataset.rows_to_stop_by(train, _SHARES[0])
    if dataset.layout.has_hidden_ties:  # The splitter may go by groups or a time that only it knows.
        return

    layout = dataset.layout.take(train)
    first_seed = cv.seed or 0
    for attempt, share in enumerate(_SHARES):
        reseeded = replace(cv, seed=first_seed + attempt)
        with suppress(ValueError):  # This share leaves too few rows on one side.
            yield hold_out(layout, share, gap, reseeded)


def _has_the_classes(layout: Layout, kept: Index, aside: Index) -> bool:
    """Tell whether the rows to stop by have several classes, all of which the model gets to learn."""
    if layout.classes is None:
        return True
    classes = np.unique(layout.classes[aside])
    if len(classes) < 2:
        return False
    return bool(np.isin(classes, layout.classes[kept]).all())


def _refuse_skipped_steps(model: Any, params: Mapping[str, Any]) -> None:
    """Refuse the user's own rows to stop by, if they would miss a step that the training rows go through."""
    if not params:
        return
    evaluation_names = _evaluation_parameters(model)
    for name, value in params.items():
        short_name = without_steps(name)
        if short_name not in evaluation_names or value is None:
            continue
        step = _skipped_step(model, short_name)
        if step:
            raise ValueError(
                f"The fit parameter {name!r} would reach the model without passing through the step {step!r}, so it "
                "would stop by rows unlike those that it learns from. Drop it, and keep early stopping on: "
                "rows are then set aside from each fold, and go through the steps."
            )


def _evaluation_parameters(model: Any) -> set[str]:
    """Return the fit parameters that hold rows to stop by. `eval_set` counts even for a model with no adapter."""
    names = {"eval_set"}
    for part in components(model):
        names.update(adapter_of(part).evaluation_parameters)
    return names


def _skipped_step(model: Any, parameter: str) -> str | None:
    """Return the name of the first step that changes the training rows, but not those in a fit parameter."""
    if transforms_target(model):
        changes_y = model.transformer is not None or model.func is not None
        if changes_y:
            return type(model).__name__
        return _skipped_step(model.regressor, parameter)
    if not isinstance(model, Pipeline) or not model.steps:
        return None

    *earlier_steps, (_, last) = model.steps
    transformed_parameters = getattr(model, "transform_input", None) or ()
    if parameter not in transformed_parameters:
        for name, step in earlier_steps:
            is_resampler = hasattr(step, "fit_resample")  # It is meant for the training rows alone.
            if not is_skipped(step) and not is_resampler:
                return str(name)
    return _skipped_step(last, parameter)


def _refuse_stopping_within_wrapper(model: Any, params: Mapping[str, Any], shape: FoldShape) -> None:
    """Refuse a model that would fail every fit, as its wrapper gives it no rows to stop by."""
    _, last = last_model(model)
    if not type(last).__module__.startswith("sklearn."):  # Any other library's wrapper may bring such rows.
        return
    for part in components(last):
        adapter = adapter_of(part)
        if part is last or not adapter.needs_rows_to_stop_by:
            continue
        has_rows = any(name.endswith(adapter.evaluation_parameters) for name in params)
        if not has_rows and stops_early(part, {}, shape):
            raise ValueError(
                f"{type(part).__name__} can't stop early within {type(last).__name__}, which gives it no rows to "
                "stop by: turn early stopping off, and tune the rounds."
            )
