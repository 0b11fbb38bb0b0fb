"""What sharing saves, counted in fits, and the finding for a parameter without effect."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn import ensemble, linear_model
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_classif, mutual_info_classif
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR
from sklearn.tree import BaseDecisionTree, DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier

from comparing import against_no_sharing, against_scikit_learn
from optional import CatBoostClassifier
from spellings import expecting_deprecated_probability
from tuner_core import GridSearchCV, tune
from tuner_plugins.sharing import tree_cache
from tuner_plugins.sharing.kernels import Kernel, Points

pytestmark = pytest.mark.filterwarnings("ignore")

X, Y = make_classification(440, 5, n_informative=4, n_redundant=0, random_state=0)
FOREST = ensemble.RandomForestClassifier(4, random_state=0)
DEEP = {"max_depth": [40, 50, 60]}


def spy(monkeypatch, owner, name):
    """Return a list that gets the arguments of each call of a method."""
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: calls.append(given) or real(*given, **named))
    return calls


@pytest.mark.parametrize(
    ("model", "grid", "n_fits"),
    [
        (DecisionTreeClassifier(random_state=0), {"max_depth": [None, 50, 2], "criterion": ["entropy", "log_loss"]}, 2),
        (DecisionTreeClassifier(random_state=0), {"ccp_alpha": [0, 0.01, 0.02, 0.05]}, 1),
        (FOREST, {"n_estimators": [2, 5], "max_depth": [None, 50], "max_features": ["sqrt", "log2", 2]}, 1),
        (FOREST, {"min_samples_leaf": [4], "min_samples_split": [2, 5, 8, 40]}, 2),
        (ensemble.GradientBoostingClassifier(n_estimators=3, random_state=0), DEEP, 1),
        (ensemble.HistGradientBoostingClassifier(max_iter=3), DEEP, 1),
        (LGBMClassifier(n_estimators=3, verbose=-1), {**DEEP, "subsample": [0.5, 1.0]}, 1),
        (LGBMClassifier(n_estimators=3, verbose=-1, subsample_freq=1), {**DEEP, "subsample": [0.5, 1.0]}, 2),
        (XGBClassifier(n_estimators=3), {"max_depth": [0, 50, 40, 2]}, 2),
        (
            CatBoostClassifier(depth=2, verbose=0, allow_writing_files=False),
            {"iterations": [2, 5, 9], "learning_rate": [0.1, None]},
            4,
        ),
        (linear_model.LogisticRegression(), {"max_iter": [2, 100, 500, 1000]}, 2),
        (linear_model.SGDClassifier(random_state=0), {"max_iter": [500, 1000], "l1_ratio": [0.1, 0.9]}, 1),
        (MLPClassifier(4, random_state=0), {"max_iter": [3, 6], "learning_rate": ["constant", "adaptive"]}, 1),
        (SVC(), {"kernel": ["linear", "rbf"], "gamma": [0.1, 1], "degree": [2, 3], "max_iter": [-1, 10**6]}, 3),
        (KNeighborsClassifier(), {"weights": ["uniform", "distance"], "metric": ["minkowski", "euclidean"]}, 1),
    ],
    ids=lambda value: type(value).__name__,
)
def test_equivalent_candidates_are_fitted_once(model, grid, n_fits):
    assert against_scikit_learn(model, grid, X, Y).n_fits == 2 * n_fits


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (SVC(kernel="linear"), {"gamma": [1, -1, "wide", 2]}),
        (FOREST, {"min_samples_split": [2, 1, 3], "max_depth": [50, 0]}),
        (linear_model.Ridge(), {"alpha": [1, -1, 0, 2]}),
        (make_pipeline(PCA(), GaussianNB()), {"pca__n_components": [2, 9, -1, 3]}),
    ],
)
def test_an_invalid_value_fails_as_in_scikit_learn(model, grid):
    assert "failed" in {trial.status for trial in against_scikit_learn(model, grid, X, Y).trials}


@pytest.mark.parametrize("memory", [2**27, 0])
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_forest_grows_only_the_trees_that_differ(monkeypatch, memory, n_jobs):
    monkeypatch.setattr(tree_cache, "_MAX_BYTES", memory)
    forest, fold = ensemble.RandomForestClassifier(30, random_state=0), [(np.arange(400), np.arange(400, 440))]
    depths = [tree.get_depth() for tree in forest.fit(X[:400], Y[:400]).estimators_]
    limit = int(np.median(depths))
    grown = spy(monkeypatch, BaseDecisionTree, "_fit")
    GridSearchCV(forest.set_params(n_jobs=n_jobs), {"max_depth": [None, limit]}, cv=fold, refit=False).fit(X, Y)
    assert sum(len(call[1]) == 400 for call in grown) == 30 + sum(depth > limit for depth in depths) < 50


@pytest.mark.parametrize("backend", ["serial", "joblib"], indirect=True)
def test_tune_shares_too(backend):
    space = {"max_depth": [None, 50, 2], "n_estimators": [2, 4]}
    assert against_no_sharing(FOREST, space, X, Y, backend=backend).n_fits == 4


@pytest.mark.parametrize("model", [SVC(), SVR()])
def test_one_kernel_matrix_serves_every_c(monkeypatch, model):
    made = spy(monkeypatch, Kernel, "matrix")
    against_no_sharing(model, {"C": [0.1, 1, 10], "gamma": [0.1, 1]}, X, Y)
    assert sum(len(points.X) == 220 for _, points in made) == 2 * 2


@settings(max_examples=12)
@given(
    name=st.sampled_from(["rbf", "linear", "poly", "sigmoid"]),
    seed=st.integers(0, 999),
    offset=st.sampled_from([0, 300]),  # far from the origin, matrix products lose many digits
    is_sparse=st.booleans(),
)
def test_libsvm_takes_the_same_steps_on_a_kernel_matrix(name, seed, offset, is_sparse):
    rows = np.random.default_rng(seed).normal(offset * (name == "rbf"), size=(300, 40))
    rows, labels = sparse.csr_matrix(rows) if is_sparse else rows, np.arange(300) % 2
    matrix = Kernel(name, 0.02, 3, 0.5).matrix(Points(rows))
    plain = SVC(kernel=name, gamma=0.02, coef0=0.5).fit(rows, labels)
    assert matrix is None or SVC(kernel="precomputed").fit(matrix, labels).intercept_ == plain.intercept_
    assert matrix is not None or offset


@pytest.mark.skipif("probability" not in SVC().get_params(), reason="scikit-learn has dropped it")
@pytest.mark.parametrize(("scoring", "with_probabilities"), [("roc_auc", 0), ("neg_log_loss", 6)])
def test_probabilities_are_fitted_only_for_a_scorer_that_asks(monkeypatch, scoring, with_probabilities):
    model, grid = SVC(probability=True, random_state=0), {"C": [0.1, 1, 10]}
    with expecting_deprecated_probability(model):
        against_scikit_learn(model, grid, X, Y, scoring=scoring)
        fits = spy(monkeypatch, SVC, "_dense_fit")
        GridSearchCV(model, grid, scoring=scoring, cv=2, refit=False).fit(X, Y)
    assert sum(call[0].probability for call in fits if len(call[1]) == 220) == with_probabilities
    assert sum(len(call[1]) == 220 for call in fits) <= 7


@pytest.mark.parametrize("model", [linear_model.Ridge(), linear_model.Lasso()])
def test_linear_models_fit_nothing_but_their_check(monkeypatch, model):
    fits = spy(monkeypatch, type(model), "fit")
    GridSearchCV(model, {"alpha": [0.01, 0.1, 1]}, cv=2, refit=False).fit(X, X[:, 0] + Y)
    assert [len(call[1]) for call in fits] == [60]


def test_each_text_is_counted_once():
    read = []
    texts = [f"text{row} " + " ".join(f"w{int(value)}" for value in X[row] * 3) for row in range(len(X))]
    pipeline = make_pipeline(TfidfVectorizer(analyzer=lambda text: read.append(text) or text.split()), MultinomialNB())
    GridSearchCV(pipeline, {"tfidfvectorizer__min_df": [1, 2, 5]}, refit=False).fit(texts, Y)
    assert len(texts) <= len(read) < 2.5 * len(texts)  # plain fits read each 15 times


def test_a_random_tokeniser_is_asked_every_time():
    texts = [" ".join(f"w{int(value)}" for value in row * 3) for row in X]
    words = TfidfVectorizer(analyzer=lambda text: [word for word in text.split() if np.random.random() < 0.7])
    against_no_sharing(make_pipeline(words, MultinomialNB()), {"tfidfvectorizer__min_df": [1, 2, 5]}, texts, Y)


def test_columns_are_scored_and_decomposed_once_a_fold(monkeypatch):
    scored, decomposed = [], spy(monkeypatch, PCA, "_fit")
    select = SelectKBest(lambda X, y: scored.append(len(X)) or f_classif(X, y))
    GridSearchCV(make_pipeline(select, GaussianNB()), {"selectkbest__k": [1, 2, 3]}, cv=2, refit=False).fit(X, Y)
    GridSearchCV(make_pipeline(PCA(), GaussianNB()), {"pca__n_components": [1, 2, 0.9]}, cv=2, refit=False).fit(X, Y)
    assert scored.count(220) == sum(len(call[1]) == 220 for call in decomposed) == 2


class Guessing(GaussianNB):
    def predict(self, X):
        return np.random.randint(2, size=len(X))


def test_columns_scored_at_random_leave_the_generators_as_a_plain_fit_does():
    against_no_sharing(make_pipeline(SelectKBest(mutual_info_classif), Guessing()), {"selectkbest__k": [1, 2, 3]}, X, Y)


@pytest.mark.parametrize(("gap", "n_fits"), [(None, 4), (0, 12), (-1, 8)])
def test_steps_with_equal_output_share_the_model(gap, n_fits):
    rows = X.copy()
    if gap is not None:
        rows[gap, 0] = np.nan  # which one fold has only among the rows to score
    grid = {"simpleimputer__strategy": ["mean", "median", "constant"], "gaussiannb__var_smoothing": [1e-9, 0.5]}
    folds = [(np.arange(200), np.arange(200, 400)), (np.arange(200, 400), np.append(np.arange(200), 439))]
    pipeline = make_pipeline(SimpleImputer(), GaussianNB())
    assert against_scikit_learn(pipeline, grid, rows, Y, cv=folds, scoring="neg_log_loss").n_fits == n_fits


def test_a_finding_names_the_parameter_without_effect():
    grid = {"C": [0.001, 0.01, 1], "gamma": [0.1, 1, 10]}
    for result in (tune(SVC(kernel="linear"), grid, X, Y), GridSearchCV(SVC(kernel="linear"), grid).fit(X, Y).result_):
        (message,) = [finding.message for finding in result.findings if finding.code == "no_effect"]
        assert message.startswith("gamma had no effect on 9 of 9 candidates")
    assert "no_effect" not in [finding.code for finding in tune(SVC(), grid, X, Y).findings]
    depths = tune(DecisionTreeRegressor(), {"max_depth": [1, 40, 60, 80, None]}, X, X[:, 0])
    assert "no_effect" not in [finding.code for finding in depths.findings]


def test_candidates_of_one_group_that_set_different_parameters():
    sizes = {"n_estimators": [3, 5]}
    against_scikit_learn(FOREST, [{}, sizes, {**sizes, "max_depth": [1, 2]}], X, Y)


@pytest.mark.parametrize("scoring", ["neg_mean_squared_error", lambda model, X, y: -np.count_nonzero(model.coef_)])
def test_the_lasso_is_fitted_plainly_where_its_rounding_would_show(scoring):
    rows, prices = np.column_stack([X, X[:, 0] > 0, X[:, 0] <= 0]), 1e5 * (X[:, 0] ** 3 + Y)
    against_scikit_learn(linear_model.Lasso(), {"alpha": [1, 10, 100]}, rows, prices, scoring=scoring)
