"""`tune`: hold out, search, refit, test."""

from typing import Any

from tuner_core.api.run import run_search
from tuner_core.features.runner import FeatureRunner
from tuner_core.finish.holdout import Holdout
from tuner_core.finish.winner import choose_winner
from tuner_core.options.config import resolve
from tuner_core.options.definitions import TuneOptions
from tuner_core.options.keywords import with_keywords_of
from tuner_core.prepare.policy import Policy
from tuner_core.prepare.problem import prepare
from tuner_core.process.generators import kept_generators
from tuner_core.process.guard import guarded
from tuner_core.result import Result


@with_keywords_of(TuneOptions)
def tune(estimator: Any, space: Any, X: Any, y: Any = None, **options: Any) -> Result:
    """Hold out a test set, search by cross-validation, refit the winner and test it once.

    An option that you leave "unset" comes from `config`, or else has the default shown here. Wherever a plugin is
    named, you may also give an object, or a mapping such as `{"name": "halving", "factor": 2}`.

    Parameters
    ----------
    estimator : estimator or list of estimators
        Any scikit-learn-compatible model or pipeline, or several to choose among. They are left as they are.
    space : dict, list, "auto" or None
        Parameter names with a list, range, array, SciPy distribution, `Real`, `Int` or `Choice` each.
        A list of dicts holds alternatives, or with several models a space for each. None takes the space from `config`.
    X : array-like
        The rows: an array, a frame, a sparse matrix or a list.
    y : array-like, optional
        The targets, unless the model is unsupervised.
    plan : str, mapping or Plan, default="auto"
        Chooses the sampler and the scheduler when you name neither. "auto" is the recommended plan.
    sampler : str, mapping or Sampler, default="auto"
        Proposes the candidates, as "grid", "random" and "bayes" do.
    scheduler : str, mapping or Scheduler, default="auto"
        Decides which folds and rows each candidate gets, as "race" and "halving" do. With a named sampler, "auto"
        gives every candidate all of them.
    n_trials : int, default=None
        Candidates to try. By default the whole grid for "grid", up to 60 for the recommended plan, and else 60.
        `math.inf` goes on until `time_budget` is up.
    patience : int, default=None
        End a stage once this many candidates in a row have brought no clear gain.
    stages : list of Stage, default=None
        A search in several parts, which run one after another.
    start_from : list, default=None
        Dicts of parameters, earlier results or paths of stores. Their best settings are tried first, on every fold,
        and don't count against `n_trials`. Their other trials inform the sampler, if they were on the same problem.
    where : callable, default=None
        Takes a candidate's dict of parameters, and tells whether it may be tried.
    cv : int, str, mapping, splitter or list of splits, default="auto"
        The folds. A number keeps groups whole, runs time forwards and stratifies classes. "auto" does so with five
        folds on small data, and with fewer as the rows grow, down to one split.
    time : str, array-like or False, default=None
        The column or index level of X that holds each row's time, or the times themselves. None looks for it in the
        index of X, and in a date column by which the rows are sorted. False ignores time.
    scoring : str, callable, list, dict or None, default="auto"
        Anything that scikit-learn takes. Of several metrics, the first selects. "auto" follows the model's objective,
        such as a quantile. Mostly it is R², accuracy, or balanced accuracy when one class has 90% of the rows.
    limits : dict, default=None
        Bounds that the winner must keep, on metrics, "fit_time", "score_time" or "model_size", as in
        `{"precision": {"min": 0.9}}`.
    select : str, mapping or callable, default="best"
        Picks the winner: the best mean score, the rule "one_se", or a function of the complete trials.
    refit : bool, "ensemble" or "best-fold", default=True
        Whether the winner is fitted on all rows but the test rows. "ensemble" averages it with up to four other trials,
        "best-fold" fits it as on its best fold, and False also skips the test.
    threshold : bool or "auto", default="auto"
        Whether the decision threshold is tuned too, for two classes and a metric of predicted labels. "auto" does so
        when `scoring="auto"` has chosen balanced accuracy.
    return_train_score : bool, default=False
        Whether the training rows are scored too.
    error_score : float or "raise", default=nan
        The score shown for a fit that fails, or "raise" to end the search with the estimator's own exception.
    test_size : float, int or None, default=0.2
        The share or number of rows to hold out. None tests nothing.
    test : tuple, default=None
        Your own test rows in place of a hold-out: `(X_test, y_test)` or `(X_test, y_test, weights)`.
    groups : array-like, default=None
        Each row's group. No group is on both sides of a fold or of the hold-out.
    sample_weight : array-like, default=None
        Each row's weight, for the model and all scores.
    fit_params : dict, default=None
        For the estimator's `fit`. One with a value for each row is sliced with the rows.
    backend : str, mapping or Backend, default="auto"
        Where fits run: "auto", "serial", "joblib" or "dask". It changes no result.
    share : bool, default=True
        Whether candidates share the work that they have in common. It changes no result.
    store : str or path, default=None
        A SQLite file that keeps each score. The same call again resumes from it.
    time_budget : float, default=None
        Seconds after which the search ends with the best trial so far.
    fit_timeout : float, default=None
        Seconds after which one fit fails.
    random_state : int or None, default=0
        Seeds the hold-out, the folds, the sampler, the global generators during each fit, and each `random_state`
        that the estimator leaves unset.
    progress : bool or "auto", default="auto"
        Whether a bar is shown. "auto" shows it in a terminal or a notebook.
    config : str, path or mapping, default=None
        A TOML file or a mapping that holds any of these options.
    plugins : list, default=()
        Plugin objects or modules, for use without packaging.

    Returns
    -------
    Result

    Raises
    ------
    ValueError
        For a mistake in the call, before any fit, or if no trial can win.
    SearchInterrupted
        On Ctrl-C. Like every error after the search has begun, it has the trials so far in `.result`.
    """
    with guarded(), kept_generators():
        # Check the call, set the test rows aside, and let each feature refuse the search or add to it.
        merged_options = resolve({"space": space, **options})
        problem, test_rows = prepare(estimator, X, y, Policy(merged_options))
        features = FeatureRunner(problem, test_rows)
        problem = features.prepare()

        # The search runs on entering this block. An error in a later step still carries the result.
        with run_search(problem, features) as result:
            if test_rows:
                result.test_index = test_rows.index

            # The features may put the winner into an ensemble, or behind a threshold.
            choose_winner(problem, result)
            final_model = features.final_model(result, X)

            # Refit that model. Making the `Holdout` tests it, and writes the test scores into the result.
            holdout = None
            if problem.options.refit:
                result.best_estimator = final_model.fit()
                if test_rows:
                    holdout = Holdout(problem, result, test_rows, fit_again=final_model.fit)

            features.report(result, holdout)
    return result
