"""Turn a list of models into one estimator and one space, in which the model is a parameter."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from tuner_core.basics.values import is_estimator
from tuner_core.hooks.registry import Registry
from tuner_core.model.building import final_step, within
from tuner_core.model.responses import response_method
from tuner_core.model.scoring import Metric
from tuner_core.prepare import scorers, spaces
from tuner_core.prepare.splitting.layout import Layout
from tuner_core.space.space import Space
from tuner_core.trials.trial import MODEL


def is_list(estimator: Any) -> bool:
    """Tell whether the user gave several models."""
    return isinstance(estimator, list | tuple)


def holder(models: Sequence[Any]) -> Pipeline:
    """Return a pipeline whose one step each model fills in turn."""
    if not models:
        raise ValueError("The list of models is empty: give one or more, as in [SVC(), RandomForestClassifier()].")
    for model in models:
        spaces.check_estimator(model)
    if len({spaces.task_of([model]) for model in models} - {None}) > 1:
        raise ValueError("The list of models holds both classifiers and regressors: give only one kind.")
    return Pipeline([(MODEL, models[0])])


def joint_space(
    spec: Any, models: Sequence[Any], size: tuple[int, int], scoring: Any, X: Any, registry: Registry
) -> Space:
    """Return a space with each model's alternatives. `spec` is one space for all, or a list with one for each."""
    specs = spec if isinstance(spec, list | tuple) else [spec] * len(models)
    if len(specs) != len(models):
        raise ValueError(
            f"There are {len(models)} models and {len(specs)} spaces: give a list with one space for each model, "
            'where a space may be "auto", or {} to try a model as it is.'
        )
    metrics = [] if spaces.is_auto(scoring) else scorers.make_metrics(scoring, registry)
    alternatives = []
    for model, own in zip(models, specs, strict=True):
        space = (spaces.offered(model, size, registry) or Space({})) if spaces.is_auto(own) else Space(own)
        spaces.models_in(model, space, X)  # here, a wrong name is told as the user wrote it
        prefix = f"{MODEL}__"
        if _needs_calibration(model, metrics):
            model, prefix = _calibrated(model), f"{prefix}estimator__"
        alternatives += [{MODEL: [model]} | _with_prefix(prefix, one) for one in space.alternatives]
    return Space(alternatives)


def refuse_misled_calibration(models: Sequence[Any], metrics: Sequence[Metric], layout: Layout) -> None:
    """Refuse to calibrate a model on rows with groups or time, of which the folds for that would know nothing."""
    for model in models:
        if _needs_calibration(model, metrics) and (layout.groups is not None or layout.times is not None):
            raise ValueError(
                f"{_class_name(model)} has no predict_proba, which the scoring needs, and calibrating it would mix the "
                'groups or times of your rows: leave it out, or choose a metric such as "roc_auc".'
            )


def _needs_calibration(model: Any, metrics: Sequence[Metric]) -> bool:
    return response_method(model) == "decision_function" and any(one.needs("predict_proba") for one in metrics)


def as_listed(setting: Mapping[str, Any], space: Space) -> Mapping[str, Any]:
    """Return a setting for one of several models under the names that the space has, if it has calibrated that one."""
    if not is_estimator(setting.get(MODEL)):
        return setting
    in_space = [alternative[MODEL].decode(0) for alternative in space.alternatives if MODEL in alternative]
    name = space.name_of(setting[MODEL])
    if name in map(space.name_of, in_space):
        return setting
    for model in in_space:
        if type(model).__name__ == "CalibratedClassifierCV" and space.name_of(model.estimator) == name:
            return {MODEL: model} | _with_prefix(f"{MODEL}__estimator__", within(f"{MODEL}__", setting))
    return setting


def held_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return fit parameters under the names by which the holder passes them on."""
    # The groups for a search within this one have that name already.
    return {name if name == f"{MODEL}__groups" else f"{MODEL}__{name}": value for name, value in params.items()}


def _with_prefix(prefix: str, params: Mapping[str, Any]) -> dict[str, Any]:
    return {prefix + name: value for name, value in params.items()}


def labels(space: Space) -> dict[str, str]:
    """Return a short name for each model, by the space's name for it. Those of one class are numbered."""
    models = {space.name_of(model := one[MODEL].decode(0)): model for one in space.alternatives}
    names = [_class_name(model) for model in models.values()]
    return {
        key: name if names.count(name) == 1 else f"{name} {names[: place + 1].count(name)}"
        for place, (key, name) in enumerate(zip(models, names, strict=True))
    }


def _class_name(model: Any) -> str:
    model = final_step(model)[1]
    name = type(model).__name__
    return f"calibrated {_class_name(model.estimator)}" if name == "CalibratedClassifierCV" else name


def _calibrated(model: Any) -> Any:
    from sklearn.calibration import CalibratedClassifierCV

    return CalibratedClassifierCV(model, cv=3, ensemble=False)
