"""Turn a list of models into one estimator and one space, in which the model is a parameter.

The estimator is a pipeline with one step, "model". So `[SVC(), Ridge()]` is searched as a space with the alternatives
`{"model": [SVC()], "model__C": ...}` and `{"model": [Ridge()], "model__alpha": ...}`. If a metric needs probabilities,
a model that has only decision values is wrapped in `CalibratedClassifierCV`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from tuner_core.basics.values import is_estimator
from tuner_core.hooks.registry import Registry
from tuner_core.model.building import final_step, prefixed, within
from tuner_core.model.predictions import response_method
from tuner_core.model.scoring import Metric
from tuner_core.prepare import scorers, spaces
from tuner_core.prepare.auto_space import DataSize, offered_space
from tuner_core.prepare.splitting.layout import Layout
from tuner_core.space.dimensions import Dimension
from tuner_core.space.space import Space
from tuner_core.trials.trial import MODEL

MODEL_PREFIX = f"{MODEL}__"
CALIBRATED_PREFIX = f"{MODEL}__estimator__"


def is_model_list(estimator: Any) -> bool:
    """Tell whether the user gave several models."""
    return isinstance(estimator, list | tuple)


def pipeline_for(models: Sequence[Any]) -> Pipeline:
    """Check a list of models, and return a pipeline whose one step each of them fills in turn."""
    if not models:
        raise ValueError("The list of models is empty: give one or more, as in [SVC(), RandomForestClassifier()].")
    for model in models:
        spaces.check_estimator(model)
    tasks = {spaces.task_of([model]) for model in models}
    if "classifier" in tasks and "regressor" in tasks:
        raise ValueError("The list of models holds both classifiers and regressors: give only one kind.")
    return Pipeline([(MODEL, models[0])])


def joint_space(spec: Any, models: Sequence[Any], size: DataSize, scoring: Any, X: Any, registry: Registry) -> Space:
    """Return a space with each model's alternatives. `spec` is one space for all, or a list with one for each."""
    specs = spec if isinstance(spec, list | tuple) else [spec] * len(models)
    if len(specs) != len(models):
        raise ValueError(
            f"There are {len(models)} models and {len(specs)} spaces: give a list with one space for each model, "
            'where a space may be "auto", or {} to try a model as it is.'
        )
    metrics = [] if spaces.is_auto(scoring) else scorers.make_metrics(scoring, registry)

    alternatives = []
    for model, own_spec in zip(models, specs, strict=True):
        space = _own_space(model, own_spec, size, registry)
        # This only checks the names. They have no prefix yet, so an error shows them as the user wrote them.
        spaces.models_in(model, space, X)

        prefix = MODEL_PREFIX
        if _needs_calibration(model, metrics):
            model = _calibrated(model)
            prefix = CALIBRATED_PREFIX
        for alternative in space.alternatives:
            alternatives.append({MODEL: [model]} | prefixed(prefix, alternative))
    return Space(alternatives)


def _own_space(model: Any, spec: Any, size: DataSize, registry: Registry) -> Space:
    """Return the space of one listed model. If "auto" knows no ranges for it, it is tried as it is."""
    if not spaces.is_auto(spec):
        return Space(spec)
    space = offered_space(model, size, registry)
    return Space({}) if space is None else space


def refuse_misled_calibration(models: Sequence[Any], metrics: Sequence[Metric], layout: Layout) -> None:
    """Refuse to calibrate a model on rows with groups or time, which the calibration's own folds would ignore."""
    has_groups_or_time = layout.groups is not None or layout.times is not None
    for model in models:
        if _needs_calibration(model, metrics) and has_groups_or_time:
            raise ValueError(
                f"{_class_name(model)} has no predict_proba, which the scoring needs, and calibrating it would mix the "
                'groups or times of your rows: leave it out, or choose a metric such as "roc_auc".'
            )


def as_listed(setting: Mapping[str, Any], space: Space) -> Mapping[str, Any]:
    """Return a setting as the space has it: if its model is calibrated there, with that calibrator and its prefix."""
    if not is_estimator(setting.get(MODEL)):
        return setting
    listed = [_model_of(alternative) for alternative in space.alternatives if MODEL in alternative]
    name = space.name_of(setting[MODEL])
    if any(space.name_of(model) == name for model in listed):
        return setting

    for model in listed:
        if is_calibrator(model) and space.name_of(model.estimator) == name:
            own_params = within(MODEL_PREFIX, setting)
            return {MODEL: model} | prefixed(CALIBRATED_PREFIX, own_params)
    return setting


def pipeline_fit_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return fit parameters under the names by which the pipeline passes them on to its model."""
    renamed = {}
    for name, value in params.items():
        if name == f"{MODEL_PREFIX}groups":  # The groups for a search within this one have the prefix already.
            renamed[name] = value
        else:
            renamed[f"{MODEL_PREFIX}{name}"] = value
    return renamed


def model_labels(space: Space) -> dict[str, str]:
    """Return a short name for each model, by the space's name for it. Those of one class are numbered."""
    class_names = {}
    for alternative in space.alternatives:
        model = _model_of(alternative)
        class_names[space.name_of(model)] = _class_name(model)

    totals = Counter(class_names.values())
    so_far: Counter[str] = Counter()
    short_names = {}
    for key, name in class_names.items():
        so_far[name] += 1
        short_names[key] = name if totals[name] == 1 else f"{name} {so_far[name]}"
    return short_names


def is_calibrator(model: Any) -> bool:
    """Tell whether a model is a `CalibratedClassifierCV`."""
    return type(model).__name__ == "CalibratedClassifierCV"


def _model_of(alternative: Mapping[str, Dimension]) -> Any:
    """Return the first value of an alternative's "model". In a joint space, that is its only value."""
    return alternative[MODEL].decode(0)


def _needs_calibration(model: Any, metrics: Sequence[Metric]) -> bool:
    has_only_decision_values = response_method(model) == "decision_function"
    return has_only_decision_values and any(metric.needs("predict_proba") for metric in metrics)


def _calibrated(model: Any) -> Any:
    from sklearn.calibration import CalibratedClassifierCV

    return CalibratedClassifierCV(model, cv=3, ensemble=False)


def _class_name(model: Any) -> str:
    _, last = final_step(model)
    if is_calibrator(last):
        return f"calibrated {_class_name(last.estimator)}"
    return type(last).__name__
