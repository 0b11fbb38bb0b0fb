"""The built-in plugins. They register through an entry point and use only public names, as a third party's do."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn import model_selection
from sklearn.metrics import get_scorer, get_scorer_names

from tuner_core import Backend, Decomposer, Event, Feature, ModelAdapter, Plan, Sampler, Scheduler, Shortcut, hookimpl
from tuner_plugins import progress, scorers, spaces
from tuner_plugins.backends.dask import Dask
from tuner_plugins.backends.local import Auto, Joblib
from tuner_plugins.backends.serial import Serial
from tuner_plugins.features.ensemble import Ensemble
from tuner_plugins.features.findings.baseline import Baseline
from tuner_plugins.features.findings.better_run import BetterRun
from tuner_plugins.features.findings.edges import Edge
from tuner_plugins.features.findings.surprise import Surprise
from tuner_plugins.features.findings.ties import NoEffect, Tie
from tuner_plugins.features.findings.tuples import Pairs
from tuner_plugins.features.limits import Limits
from tuner_plugins.features.seen_rows import SeenRows
from tuner_plugins.features.threshold import Threshold
from tuner_plugins.features.untuned import Untuned
from tuner_plugins.models import catboost, histogram_boosting, lightgbm, scikit_learn, xgboost
from tuner_plugins.plans import Recommended
from tuner_plugins.samplers.bayes import Bayes, GridOrBayes
from tuner_plugins.samplers.designs import Grid, LatinHypercube, Random, Sobol
from tuner_plugins.samplers.frugal import Frugal
from tuner_plugins.schedulers.full import Full
from tuner_plugins.schedulers.halving import Halving
from tuner_plugins.schedulers.race import Race
from tuner_plugins.schedulers.rotate import Rotate
from tuner_plugins.sharing.boosters import CatBoost, LightGBM, XGBoost
from tuner_plugins.sharing.branches import ColumnTransformer, FeatureUnion
from tuner_plugins.sharing.categories import OneHot
from tuner_plugins.sharing.columns import BestColumns, PCAComponents
from tuner_plugins.sharing.ensembles import AdaBoost, Bagging
from tuner_plugins.sharing.linear import Descent, Lasso, Logistic, Ridge
from tuner_plugins.sharing.mlp import MLP
from tuner_plugins.sharing.neighbours import Neighbours
from tuner_plugins.sharing.pipelines import Pipeline, ResamplingPipeline
from tuner_plugins.sharing.sklearn_boosting import GradientBoosting, HistGradientBoosting
from tuner_plugins.sharing.svms import SupportVectors
from tuner_plugins.sharing.text import Vectoriser
from tuner_plugins.sharing.trees import Forest, Tree


@hookimpl
def tuner_spaces() -> dict[str, spaces.Builder]:
    """Offer ranges for the common models."""
    return spaces.BY_CLASS


@hookimpl
def tuner_plans() -> dict[str, Callable[..., Plan]]:
    """Offer the recommended plan as the default."""
    return {"auto": Recommended}


@hookimpl
def tuner_samplers() -> dict[str, Callable[..., Sampler]]:
    """Offer the samplers."""
    return {
        "auto": GridOrBayes,
        "grid": Grid,
        "random": Random,
        "lhs": LatinHypercube,
        "sobol": Sobol,
        "bayes": Bayes,
        "frugal": Frugal,
    }


@hookimpl
def tuner_schedulers() -> dict[str, Callable[..., Scheduler]]:
    """Offer the schedulers."""
    return {"auto": Full, "full": Full, "halving": Halving, "race": Race, "rotate": Rotate}


@hookimpl
def tuner_splitters() -> dict[str, Callable[..., Any]]:
    """Offer scikit-learn's splitters by name. The search seeds those that shuffle."""
    return {
        "kfold": partial(model_selection.KFold, shuffle=True),
        "stratified": partial(model_selection.StratifiedKFold, shuffle=True),
        "group": partial(model_selection.GroupKFold, shuffle=True),
        "stratified_group": partial(model_selection.StratifiedGroupKFold, shuffle=True),
        "time_series": model_selection.TimeSeriesSplit,
        "repeated": partial(model_selection.RepeatedKFold, n_repeats=3),
        "repeated_stratified": partial(model_selection.RepeatedStratifiedKFold, n_repeats=3),
        "holdout": partial(model_selection.ShuffleSplit, n_splits=1, test_size=0.25),
        "stratified_holdout": partial(model_selection.StratifiedShuffleSplit, n_splits=1, test_size=0.25),
    }


@hookimpl
def tuner_scorers() -> dict[str, Callable[..., Any]]:
    """Offer all of scikit-learn's named scorers, and those that it lacks."""
    from_scikit_learn = {name: partial(get_scorer, name) for name in get_scorer_names()}
    return from_scikit_learn | scorers.BY_NAME


@hookimpl
def tuner_backends() -> dict[str, Callable[..., Backend]]:
    """Offer the backends."""
    return {"auto": Auto, "serial": Serial, "joblib": Joblib, "dask": Dask}


@hookimpl
def tuner_decomposers() -> dict[str, Callable[[], Decomposer]]:
    """Offer the decomposers."""
    return {
        "pipeline": Pipeline,
        "resampling_pipeline": ResamplingPipeline,
        "column_transformer": ColumnTransformer,
        "feature_union": FeatureUnion,
    }


@hookimpl
def tuner_shortcuts() -> dict[str, Callable[[], Shortcut]]:
    """Offer the shortcuts."""
    return {
        "tree": Tree,
        "forest": Forest,
        "bagging": Bagging,
        "adaboost": AdaBoost,
        "gradient_boosting": GradientBoosting,
        "hist_gradient_boosting": HistGradientBoosting,
        "lightgbm": LightGBM,
        "xgboost": XGBoost,
        "catboost": partial(CatBoost, size_parameter="iterations"),
        "catboost_n_estimators": partial(CatBoost, size_parameter="n_estimators"),
        "neighbours": Neighbours,
        "svm": SupportVectors,
        "ridge": Ridge,
        "lasso": Lasso,
        "logistic": Logistic,
        "descent": Descent,
        "mlp": MLP,
        "vectoriser": Vectoriser,
        "one_hot": OneHot,
        "pca": PCAComponents,
        "best_columns": BestColumns,
    }


@hookimpl
def tuner_adapters() -> dict[str, Callable[[], ModelAdapter]]:
    """Offer the model adapters."""
    return {
        "lightgbm": lightgbm.LightGBM,
        "xgboost": xgboost.XGBoost,
        "catboost": catboost.CatBoost,
        "histogram_boosting": histogram_boosting.HistogramBoosting,
        "scikit_learn": scikit_learn.ScikitLearn,
    }


@hookimpl
def tuner_features() -> dict[str, Callable[[], Feature]]:
    """Offer the features."""
    return {
        "limits": Limits,
        "ensemble": Ensemble,
        "threshold": Threshold,
        "edge": Edge,
        "tie": Tie,
        "no_effect": NoEffect,
        "baseline": Baseline,
        "untuned": Untuned,
        "surprise": Surprise,
        "tuple": Pairs,
        "store": BetterRun,
        "seen_rows": SeenRows,
    }


@hookimpl
def tuner_event(event: Event) -> None:
    """Draw the progress bar and write the log."""
    progress.observe(event)
