import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer, make_scorer, precision_score
from sklearn.model_selection import FixedThresholdClassifier, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from spellings import penalties, penalty
from tuner_core import GridSearchCV, SearchCV, tune
from tuner_core.finish.out_of_fold import OutOfFold
from tuner_core.model.rows import Data
from tuner_core.model.scoring import GroundTruth, Metric
from tuner_core.model.validation import Validation
from tuner_plugins.features.threshold.cuts import Bound, ThresholdRule

rng = np.random.default_rng(0)
Y = (rng.random(2000) < 0.06).astype(int)
X = rng.normal(size=(2000, 3)) + Y[:, None]
SPACE = penalties(0.1, 1)


def cost(y, predicted):
    return np.mean(9 * (y > predicted) + (y < predicted))


def codes(result):
    return [finding.code for finding in result.findings]


def test_it_is_tuned_by_default_on_rare_classes_at_no_extra_fit(backend):
    tuned, plain = (tune(LogisticRegression(), SPACE, X, Y, threshold=way, backend=backend) for way in ("auto", False))
    assert isinstance(tuned.best_estimator, FixedThresholdClassifier)
    assert tuned.best_estimator.threshold == tuned.threshold == pytest.approx(0.06, abs=0.04)
    assert plain.threshold is None
    assert tuned.test_score > plain.test_score + 0.1
    assert tuned.cv_score == pytest.approx(0.81, abs=0.04)  # the best that these classes allow
    assert tuned.n_fits == plain.n_fits
    assert (tuned.oof_predictions() == (tuned.oof_predictions("predict_proba")[1] >= tuned.threshold)).all()


def test_candidates_are_ranked_by_what_they_reach_with_it():
    timid = LogisticRegression(**penalty(C=1e-4))  # it orders the rows well, but never says yes
    one_eyed = make_pipeline(SelectKBest(k=1), LogisticRegression(class_weight="balanced"))
    results = [tune([timid, one_eyed], {}, X, Y, threshold=way) for way in (False, True)]
    assert [result.best_index for result in results] == [1, 0]


@pytest.mark.parametrize(
    "scoring", [make_scorer(cost, greater_is_better=False), lambda model, X, y: -cost(y, model.predict(X))]
)
def test_it_follows_a_users_cost(scoring):
    assert tune(LogisticRegression(), SPACE, X, Y, scoring=scoring, threshold=True).threshold == pytest.approx(
        0.1, abs=0.05
    )


def test_it_follows_the_weights_and_the_other_metrics_follow_it():
    options = {"scoring": ["accuracy", "recall"], "threshold": True, "sample_weight": 1 + 15 * Y}
    result = tune(LogisticRegression(), {"class_weight": [{0: 16, 1: 1}]}, X, Y, **options)
    assert result.threshold < 0.15
    assert result.trials[0].mean("test_recall") > 0.6


def test_decision_values_and_text_labels_will_do_and_a_clone_can_be_fitted():
    labels = np.array(["well", "ill"])[Y]
    scoring = make_scorer(get_scorer("f1")._score_func, pos_label="ill")
    search = SearchCV(LinearSVC(), {"C": [0.1, 1]}, scoring=scoring, threshold=True).fit(X, labels)
    assert search.score(X, labels) > scoring(LinearSVC().fit(X, labels), X, labels) + 0.1
    np.testing.assert_array_equal(clone(search.best_estimator_).fit(X, labels).predict(X), search.predict(X))


def test_a_users_own_metric_gets_advice_and_no_threshold():
    result = tune(LogisticRegression(), SPACE, X, Y, scoring="balanced_accuracy")
    assert type(result.best_estimator) is LogisticRegression
    assert "threshold=True" in result.findings[-1].message
    for scoring in ("accuracy", "recall", "roc_auc"):
        assert "threshold" not in codes(tune(LogisticRegression(), SPACE, X, Y, scoring=scoring))
    assert type(GridSearchCV(LogisticRegression(), SPACE).fit(X, Y).best_estimator_) is LogisticRegression


def test_a_store_keeps_scores_with_and_without_it_apart(tmp_path):
    options = {"store": tmp_path / "run.db", "backend": "serial"}
    first, plain, again = (
        tune(LogisticRegression(), SPACE, X, Y, threshold=way, **options) for way in (True, False, True)
    )
    assert (plain.n_fits, again.n_fits) == (10, 0)
    assert again.threshold == first.threshold


def test_an_ensemble_gets_a_threshold_of_its_own():
    result = tune([LogisticRegression(), DecisionTreeClassifier(max_depth=3)], {}, X, Y, refit="ensemble")
    assert result.best_estimator.threshold == result.threshold
    assert result.test_score > 0.72
    assert result.oof_predictions().mean() > 0.1


@pytest.mark.parametrize(
    ("model", "y", "scoring", "message"),
    [
        (Ridge(), Y, "auto", "a classifier and two classes"),
        (LogisticRegression(), np.arange(2000) % 3, "auto", "a classifier and two classes"),
        (LogisticRegression(), Y, "roc_auc", "a metric of predicted labels"),
        (LogisticRegression(), Y, "recall", "both kinds of mistake"),
        (LogisticRegression(), Y, "precision", "both kinds of mistake"),
    ],
)
def test_it_is_refused_where_it_makes_no_sense(model, y, scoring, message):
    with pytest.raises(ValueError, match=message):
        tune(model, {}, X, y, scoring=scoring, threshold=True)


@settings(max_examples=40)
@given(st.integers(0, 999), st.sampled_from([0, 2, 30]), st.sampled_from(["margins", "chances", "votes"]))
def test_the_threshold_is_nearly_the_best_and_parts_classes_that_can_be_parted(seed, distance, kind):
    y = (np.arange(200) < 30).astype(int)
    margins = np.random.default_rng(seed).normal(size=200) + distance * (y - 0.5)
    chances = expit(margins).round(1) if kind == "votes" else expit(margins)
    response = margins if kind == "margins" else np.column_stack([1 - chances, chances])
    metric = Metric("score", get_scorer("balanced_accuracy"), "balanced_accuracy")
    cuts = ThresholdRule(metric)
    folds = one_fold(y, response)
    best = max(cuts.score_at(cut, folds) for cut in np.unique(response))
    threshold, score = cuts.choose(*folds[0])
    assert best - 0.1 <= score <= best + 1e-9
    assert cuts.score_at(threshold, folds) >= (1 if distance == 30 else best - 0.08)


def one_fold(y, response):
    return [(Validation(GroundTruth(Data(y, y)), y, np.arange(2)), response)]


def named(name):
    return Metric(name, get_scorer(name), name)


def test_a_bound_that_bars_nothing_picks_no_threshold_whose_metric_is_undefined():
    y = np.arange(60) % 2
    folds = one_fold(y, y + np.random.default_rng(0).normal(size=60))
    precision = Metric("precision", make_scorer(precision_score, zero_division=np.nan))
    rule = ThresholdRule(precision, [Bound(named("recall"), 0, 1)])
    threshold, score = rule.best(folds, 12)
    assert score > 0.8
    assert rule.score_at(threshold, folds) > 0.8


def test_a_threshold_between_neighbouring_float32_scores_keeps_its_limit():
    y = np.arange(60) % 2
    low = np.float32(0.5)
    scores = np.where(y == 1, np.nextafter(low, np.float32(1)), low)
    rule = ThresholdRule(named("f1"), [Bound(named("precision"), 0.9, 1)])
    threshold, _ = rule.best(one_fold(y, scores), 12)
    assert rule.keeps_limits(threshold, one_fold(y, scores))


def test_a_fold_with_one_class_turns_it_off_or_is_refused():
    late = np.argsort((Y == 1) * 0.3 + np.random.default_rng(0).random(2000))  # the first rows are of one class
    rows = np.concatenate([late[:400], np.random.default_rng(0).permutation(late[400:])])
    assert tune(DecisionTreeClassifier(max_depth=2), {}, X[rows], Y[rows], cv="time_series").threshold is None
    with pytest.raises(ValueError, match="both classes on both sides"):
        tune(
            LogisticRegression(),
            {},
            X,
            Y,
            groups=Y + 2 * (np.arange(2000) % 4),
            cv=LeaveOneGroupOut(),
            scoring="accuracy",
            threshold=True,
        )


def test_a_function_may_return_several_scores():
    def both(model, X, y):
        return {"gain": -cost(y, model.predict(X)), "share": model.predict(X).mean()}

    result = tune(LogisticRegression(), SPACE, X, Y, scoring=both, threshold=True)
    assert result.metric == "gain"
    assert result.trials[0].mean("test_share") == pytest.approx(result.test_scores["share"], abs=0.08)


def test_advice_is_repeated_on_resume_without_a_fit(tmp_path, monkeypatch):
    options = {"scoring": "balanced_accuracy", "store": tmp_path / "run.db", "backend": "serial"}
    first = tune(LogisticRegression(), SPACE, X, Y, **options)
    monkeypatch.delattr(OutOfFold, "_predict_again")
    assert tune(LogisticRegression(), SPACE, X, Y, **options).findings == first.findings
    assert "threshold" in codes(first)


@pytest.mark.filterwarnings("error")
def test_the_thresholds_that_are_only_tried_draw_no_warning():
    options = {"scoring": "precision", "limits": {"recall": {"min": 0.8}}, "threshold": True, "error_score": "raise"}
    assert 0 < tune(LogisticRegression(), {}, X, Y, **options).threshold < 0.5
