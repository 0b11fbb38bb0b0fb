"""Check a decomposer."""

from typing import Any

from sklearn.model_selection import ParameterGrid

from tuner_core.contracts.protocols import Decomposer
from tuner_core.model.building import configure
from tuner_core.model.fitting import X_and_y
from tuner_core.model.rows import deep_copy
from tuner_core.model.scoring import Metric
from tuner_core.options.definitions import Options
from tuner_core.prepare.policy import Policy
from tuner_core.prepare.problem import Problem, prepare
from tuner_core.sharing.graph import TrialGraph
from tuner_core.sharing.planner import SharingPlanner
from tuner_core.testing import examples
from tuner_core.testing.examples import Grid
from tuner_core.testing.rules import TOLERANCE, must_not_raise, require, require_instance
from tuner_core.worker.builder import PartBuilder
from tuner_core.worker.cache import Fold, FoldCache
from tuner_core.worker.graph_fit import GraphFit
from tuner_core.worker.groups import Groups
from tuner_core.worker.job import Job
from tuner_core.worker.separate_fit import are_close, methods_of
from tuner_core.worker.shortcuts import Shortcuts
from tuner_core.worker.task import Unit


def check_decomposer(decomposer: Decomposer, estimator: Any, grid: Grid, X: Any = None, y: Any = None) -> None:
    """Fit candidates part by part, and compare their predictions, and those of the assembled models, with whole fits.

    Parameters
    ----------
    decomposer : Decomposer
        An instance.
    estimator : estimator
        A composite that the decomposer takes apart, or a pipeline that holds such a composite. It must have `predict`.
    grid : dict
        Values for some parameters of the composite's parts.
    X, y : array-like, optional
        By default, a small generated problem.

    Raises
    ------
    AssertionError
        If the decomposer changes a result, takes nothing apart, or raises.
    """
    require_instance(decomposer, "decomposer")
    require(hasattr(estimator, "predict"), "check_decomposer needs a model: put the composite in a pipeline with one.")
    if X is None:
        X, y = examples.data(estimator)
    options = Options(dict(grid), cv=2, test_size=None)
    problem, _ = prepare(estimator, X, y, Policy(options))
    job = problem.job

    # The candidates share the fitted parts of one fold, as they would on a worker.
    planner = _make_planner(decomposer, problem)
    # With no memory for them, the fold's rows are sliced afresh for each use. The parts stay in the cache.
    fold = Fold(job.data, job.folds, split=0, fraction=1.0, pairwise=False, memory=0)
    cache = FoldCache(fold)

    for params in ParameterGrid(grid):
        graph = TrialGraph.of(number=0, root=planner.root_of(params))
        train = fold.training()
        X_test = fold.side("test").X
        require(
            _uses(graph.root, decomposer),
            f"The decomposer takes nothing apart for {params}. If it raised, the log says what.",
        )
        whole_model = configure(job.estimator, params, job.seed).fit(train.X, train.y)

        with must_not_raise("decomposer"):
            graph_fit = _fit_by_parts(graph, cache, job)
            _compare(graph_fit, whole_model, fold, X_test)


def _fit_by_parts(graph: TrialGraph, cache: FoldCache, job: Job) -> GraphFit:
    """Fit a candidate part by part as a worker does, but without shortcuts, thread limits or seeded generators."""
    builder = PartBuilder(job.estimator, job.seed, pinned=False)
    empty_unit = Unit(bundle=0, n_done=0, split=0, graphs=())
    no_groups = Groups(empty_unit, builder, Shortcuts(job))
    graph_fit = GraphFit(graph, cache, no_groups, builder)
    graph_fit.fit_parts(is_seeded=False)
    graph_fit.fit_model(scorers_use_generators=False)
    return graph_fit


def _make_planner(decomposer: Decomposer, problem: Problem) -> SharingPlanner:
    """Return a planner that has this decomposer before the installed ones, and no shortcuts."""
    decomposers = {"decomposer": decomposer}
    for name in problem.registry.catalogue("decomposer"):
        decomposers[name] = problem.registry.make("decomposer", name)
    job = problem.job
    return SharingPlanner(job.estimator, problem.space, job.data, job.seed, decomposers, shortcuts={})


def _uses(node: Any, decomposer: Decomposer) -> bool:
    """Tell whether a decomposer has taken apart a node, or any composite within it."""
    if node.decomposer is decomposer:
        return True
    if not node.parts:
        return False
    return any(_uses(part, decomposer) for part in node.parts.values())


def _compare(graph_fit: GraphFit, whole_model: Any, fold: Fold, X_test: Any) -> None:
    """Check that the fitted parts, and the model that is assembled from them, predict and score as a whole fit does."""
    last_part = graph_fit.predictions("test")  # This acts as the model. `X_` is the test rows after the earlier parts.
    assembled_model = graph_fit.whole_model(must_copy=False)

    for method in methods_of(whole_model):
        expected = getattr(whole_model, method)(deep_copy(X_test))
        from_parts = getattr(last_part, method)(last_part.X_)
        _require_same(from_parts, expected, f"{method} of the parts")
        from_assembled = getattr(assembled_model, method)(deep_copy(X_test))
        _require_same(from_assembled, expected, f"{method} of the assembled model")

    if hasattr(whole_model, "score"):
        score_method = Metric("score", scorer=None)
        own_score = fold.truth("test").score(score_method, last_part)
        expected = whole_model.score(*X_and_y(deep_copy(X_test), fold.side("test").y))
        _require_same(own_score, expected, "the last part's own score")


def _require_same(actual: Any, expected: Any, description: str) -> None:
    require(are_close(actual, expected, TOLERANCE), f"The decomposer changes a score: {description} differs.")
