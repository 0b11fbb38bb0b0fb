"""From Python 3.14, annotations may name what only a type checker imports."""

import sys

import pytest
from lightgbm import LGBMClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from models import TWO_JOBS, X, Y
from tuner_core import hookimpl, tune
from tuner_core.hooks.registry import Registry

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are deferred from 3.14")

DEPTHS = {"max_depth": [1, 2]}
WEIGHTS = Y + 1.0


def annotated_tree():
    class Tree(DecisionTreeClassifier):
        def fit(self, X: Unimported, y, sample_weight=None):
            return super().fit(X, y, sample_weight=sample_weight)

    return Tree()


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_in_a_scorer(weights):
    def scorer(model, X: Unimported, y, sample_weight=None) -> unimported.Score:
        return model.score(X, y, sample_weight)

    options = {"cv": 2, "sample_weight": weights}
    result = tune(DecisionTreeClassifier(), DEPTHS, X, Y, scoring=scorer, **options)
    assert result.cv_score == tune(DecisionTreeClassifier(), DEPTHS, X, Y, scoring="accuracy", **options).cv_score


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: make_pipeline(StandardScaler(), model)])
def test_in_a_fit_that_takes_weights(wrap):
    result = tune(wrap(annotated_tree()), {}, X, Y, sample_weight=WEIGHTS, cv=2)
    assert result.cv_score == tune(wrap(DecisionTreeClassifier()), {}, X, Y, sample_weight=WEIGHTS, cv=2).cv_score


def test_in_code_that_is_sent_to_workers():
    def scorer(model, X: Unimported, y, *, scale=2):
        return scale * model.score(X, y)

    there, here = (tune(annotated_tree(), DEPTHS, X, Y, scoring=scorer, backend=one) for one in (TWO_JOBS, "serial"))
    assert there.cv_score == here.cv_score


def test_in_a_fit_that_lacks_its_target():
    with pytest.raises(ValueError, match="requires y"):
        tune(annotated_tree(), DEPTHS, X)


def test_in_a_boosters_fit():
    class Booster(LGBMClassifier):
        def fit(self, X: Unimported, y):
            return super().fit(X, y)

    result = tune(Booster(n_estimators=2, verbose=-1), DEPTHS, X, Y, cv=2)
    assert [trial.status for trial in result.trials] == ["complete"] * 2


def test_in_a_plugin():
    def make_sampler(kind: Unimported):
        return Registry().make("sampler", kind)

    class Plugin:
        @hookimpl
        def tuner_samplers(self) -> Unimported:
            return {"mine": make_sampler}

    sampler = {"name": "mine", "kind": "grid"}
    assert len(tune(DecisionTreeClassifier(), DEPTHS, X, Y, sampler=sampler, plugins=[Plugin()]).trials) == 2
