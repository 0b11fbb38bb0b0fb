"""Results and fitted searches are plain data under public names, and those of earlier releases open."""

import io
import pickle

import pytest
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB

import tuner_core
from comparing import assert_summaries_kept
from models import HERE
from tuner_core import Choice, GridSearchCV, Int, RandomizedSearchCV, Real, SearchCV, Stage, tune

X, Y = make_classification(200, 5, weights=[0.8], random_state=0)
pytestmark = pytest.mark.filterwarnings("ignore")


def made():
    space = {"alpha": Real(0.1, 9), "max_iter": Int(5, 9), "fit_intercept": Choice([True, False])}
    return [
        tune([RidgeClassifier(), GaussianNB()], {}, X, Y, scoring="f1", threshold=True, refit="ensemble"),
        SearchCV(RidgeClassifier(), space, stages=[Stage("random", 3)], limits={"recall": {"min": 0.1}}).fit(X, Y),
        GridSearchCV(RidgeClassifier(), {"alpha": [-1, 1]}).fit(X, Y),
        RandomizedSearchCV(RidgeClassifier(), {"alpha": [1, 2]}, n_iter=1).fit(X, Y),
    ]


def test_a_pickle_names_only_public_classes_and_opens_whole():
    named = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("tuner_"):
                named.add(f"{module}.{name}")
            return super().find_class(module, name)

    saved = made()
    opened = Watching(io.BytesIO(pickle.dumps(saved))).load()
    assert {"tuner_core.Result", "tuner_core.Trial"} < named <= {f"tuner_core.{name}" for name in tuner_core.__all__}
    for before, after in zip(saved, opened, strict=True):
        assert repr(getattr(after, "result_", after)) == repr(getattr(before, "result_", before))
    assert opened[0].oof_predictions().equals(saved[0].oof_predictions())


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("tuner_core.basics.pickling.FORMAT", 99)
        data = pickle.dumps(tune(GaussianNB(), {}, X, Y))
    with pytest.raises(ValueError, match="later release"):
        pickle.loads(data)


def test_skops_saves_a_fitted_search():
    skops = pytest.importorskip("skops.io")
    for search in made()[1:]:
        saved = skops.dumps(search)
        opened = skops.loads(saved, trusted=skops.get_untrusted_types(data=saved))
        assert opened.score(X, Y) == search.score(X, Y)
        assert repr(opened.result_) == repr(search.result_)


# What the results, searches, spaces and errors of releases 0.1 and 0.2 name in their pickles.
RELEASED_NAMES = {
    "tuner_core.dimensions": "Choice Distribution Int Real",
    "tuner_core.drop_in": "GridSearchCV RandomizedSearchCV",
    "tuner_core.drop_in.searches": "GridSearchCV RandomizedSearchCV",
    "tuner_core.errors": "SearchError SearchInterrupted",
    "tuner_core.estimators": "SearchCV",
    "tuner_core.fingerprints.digest": "outline",
    "tuner_core.finish.out_of_fold": "OutOfFold",
    "tuner_core.identity": "Names",
    "tuner_core.outcomes": "Failure",
    "tuner_core.records": "Finding Sheet Stage Trial",
    "tuner_core.result": "Result",
    "tuner_core.result_fields": "ModelTrials",
    "tuner_core.space": "Space",
    "tuner_core.space.dimensions": "Choice Distribution Int Real",
    "tuner_core.space.names": "Names",
    "tuner_core.space.space": "Space",
    "tuner_core.trials": "Limit SplitTable Trial TrialLog",
}


@pytest.mark.parametrize("module", RELEASED_NAMES)
def test_every_name_in_a_released_pickle_is_found(module):
    for name in RELEASED_NAMES[module].split():
        assert callable(pickle.loads(f"c{module}\n{name}\n.".encode()))


def test_what_release_0_2_pickled_opens_whole():
    saved = pickle.loads((HERE / "data" / "release-0.2.pickle").read_bytes())
    for results in saved["results"], pickle.loads(pickle.dumps(saved["results"])):
        assert_summaries_kept(results, saved["texts"])
        assert [result.to_frame(times=False).to_csv(lineterminator="\n") for result in results] == saved["tables"]
        assert results[0].oof_predictions().tolist() == saved["labels"]
    for search in saved["searches"]:
        assert clone(search).fit(X, Y).best_score_ == pytest.approx(search.best_score_)
        assert search.score(X, Y) > 0.5
