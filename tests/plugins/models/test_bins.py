"""A booster's bins are large, so a worker never holds two sets for the same rows."""

import weakref

import pytest
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.datasets import make_classification
from xgboost import XGBClassifier

from tuner_core import BestRounds, Curve, FitArguments
from tuner_plugins.models import lightgbm, xgboost
from tuner_plugins.models.binning import LightGBMBins, XGBoostBins
from tuner_plugins.sharing import boosters

X, Y = make_classification(120, 5, random_state=0)
LIGHT = LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1)
EXTREME = XGBClassifier(n_estimators=3, n_jobs=1)


@pytest.fixture
def n_older_bins(monkeypatch):
    """A list that gets, whenever bins are made, the number of earlier ones that are still alive."""
    alive = weakref.WeakSet()
    counts = []
    for cls in (LightGBMBins, XGBoostBins):

        def count_and_make(self, *arguments, make=cls.__init__):
            counts.append(len(alive))
            alive.add(self)
            make(self, *arguments)

        monkeypatch.setattr(cls, "__init__", count_and_make)
    return counts


@pytest.mark.parametrize(("model", "adapter"), [(LIGHT, lightgbm.LightGBM), (EXTREME, xgboost.XGBoost)])
def test_a_fit_along_a_curve_frees_the_old_bins_before_it_makes_others(model, adapter, n_older_bins):
    train = FitArguments(X[:80], Y[:80], {})
    validation = FitArguments(X[80:], Y[80:], {})
    kept = {}
    for max_bin in (15, 15, 31):
        candidate = clone(model).set_params(max_bin=max_bin)
        adapter().fit_along_curve(candidate, train, validation, Curve(BestRounds(1, 3)), kept)
    assert n_older_bins == [0, 0]


@pytest.mark.parametrize(("model", "shortcut_class"), [(LIGHT, boosters.LightGBM), (EXTREME, boosters.XGBoost)])
def test_a_shortcut_frees_the_old_bins_before_it_makes_others(model, shortcut_class, n_older_bins):
    shortcut = shortcut_class()
    for max_bin in (15, 15, 31):
        list(shortcut.fit([clone(model).set_params(max_bin=max_bin)], X, Y))
    assert n_older_bins == [0, 0]
