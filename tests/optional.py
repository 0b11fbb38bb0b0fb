"""Libraries that lag behind a new Python or scikit-learn, or fail under Wine.

Without one, a test is skipped when it first uses it.
"""

import importlib.util
import os
import pkgutil
import sys

import pytest


class Missing:
    """Stands in for a missing library's classes and models, so that a list of cases can still be built."""

    def __init__(self, library):
        self._library = library

    def __call__(self, *arguments, **options):
        return self

    def __getattr__(self, name):
        # pytest looks into values while it collects, when a skip would take the whole file.
        if "PYTEST_CURRENT_TEST" not in os.environ:
            raise AttributeError(name)
        pytest.skip(f"{self._library} isn't installed")


def is_installed(library):
    return importlib.util.find_spec(library) is not None


needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it uses what other systems lack")


def _load(path):
    library = path.partition(".")[0]
    return pkgutil.resolve_name(path) if is_installed(library) else Missing(library)


CatBoostClassifier = _load("catboost.CatBoostClassifier")
CatBoostRegressor = _load("catboost.CatBoostRegressor")
PolarsFrame = _load("polars.DataFrame")
PolarsSeries = _load("polars.Series")
RandomOverSampler = _load("imblearn.over_sampling.RandomOverSampler")
RandomUnderSampler = _load("imblearn.under_sampling.RandomUnderSampler")
ResamplingPipeline = _load("imblearn.pipeline.Pipeline")
SMOTE = _load("imblearn.over_sampling.SMOTE")
with_resampling = _load("imblearn.pipeline.make_pipeline")
