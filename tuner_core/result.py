"""What a search found, with the ways to show it."""

import os
from typing import TYPE_CHECKING, Any

from tuner_core.basics.pickling import public, with_format, without_format
from tuner_core.contracts.result_fields import ModelTrials, ResultFields
from tuner_core.trials.trial import Trial
from tuner_core.views import summary, tables, tradeoffs

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@public
class Result(ResultFields):
    """The trials of a search, its winner, and how good that is. Higher scores are better.

    Attributes
    ----------
    best_params : dict or None
        The winner's parameters.
    best_estimator : estimator or None
        The winner, refitted on all rows but the test rows. It may be within an ensemble or behind a threshold.
    best_index : int or None
        The winner's place in `trials`.
    metric : str
        The selecting metric.
    cv_score : float or None
        The winner's mean score over the folds. It is optimistic, as the winner was picked by it.
    test_score : float or None
        The score of `best_estimator` on rows that the search never saw.
    test_scores : dict
        The same for every metric.
    test_interval : (float, float) or None
        A 95% interval for the winner's score on very many new rows. None if the test rows can't support one.
    baseline_score : float or None
        The test score of a dummy that ignores X.
    untuned_score : float or None
        The test score of the estimator as it was given. None if it failed, or was too slow to wait for.
    gain_interval : (float, float) or None
        A 95% interval for `test_score - untuned_score`, from the same rows for both.
    threshold : float or None
        The probability or decision value from which the second class is predicted, if that was tuned.
    ensemble : list of (float, Trial)
        With `refit="ensemble"`, a pair of a weight and a trial for each member. The first member is the winner.
    ensemble_cv_score : float or None
        The ensemble's mean score over the folds. It is more optimistic than `cv_score`.
    test_index : ndarray or None
        The positions of the held-out rows in X.
    trials : list of Trial
        In the order proposed.
    n_fits : int
        Model fits that this call really ran in the search.
    n_shared, n_stored : int
        Scores that came from another candidate's fit, and from the store.
    findings : list of Finding
        What deserves a look.
    lines : list of Line
        What plugins have added to the summary.
    stopped : str
        "finished", "patience", "time" or "interrupted". The result on another error has "error", and a stored run
        that has not ended has "unfinished".
    fallback_note : str or None
        If the fits were meant for workers but ran in this process: why, and what to change.
    seconds : float
        How long the search took.
    """

    def retrain(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Return a new model like `best_estimator`, with its members, threshold and rounds, fitted on these rows.

        Parameters
        ----------
        X, y : array-like
            The rows: usually all that you have, the test rows too.
        **fit_params
            `sample_weight`, and parameters for `fit` as in `tune`. Those of the search are used again, but two kinds
            must be given anew: those with a value for each row and, once the result has been pickled, objects such
            as callbacks.

        Returns
        -------
        estimator
            It needs no Tuner to load, unless a plugin has wrapped it in a class that does. The result stays as it is.
        """
        from tuner_core.finish.retraining import Recipe

        if self.best_estimator is None:
            raise ValueError(
                "This result has no best_estimator to retrain: a store keeps none, and nor does a search with "
                "refit=False or one that was cut short. Run the search again; with store= that repeats no trial."
            )
        recipe = Recipe() if self.recipe is None else self.recipe
        return recipe.retrain(self.best_estimator, X, y, fit_params)

    def to_frame(self, times: bool = True) -> "pd.DataFrame":
        """Return a table with a row per trial: its parameters, status, rank, scores and times.

        Parameters
        ----------
        times : bool, default=True
            Whether it has `mean_fit_time` and `mean_score_time`, in seconds. Without them, equal searches give equal
            tables.

        Returns
        -------
        pandas.DataFrame
        """
        return tables.frame(self.trials, self.limits, times)

    def oof_predictions(self, method: str = "predict") -> "pd.Series | pd.DataFrame":
        """Return what the winner predicted for each row, in the fold that didn't train on it.

        Predictions that the search didn't keep are made again in this process, at one fit for each fold.

        Parameters
        ----------
        method : {"predict", "predict_proba", "decision_function"}, default="predict"
            The kind of prediction. If the threshold was tuned, "predict" follows the best one for the winner.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            Indexed by the rows' positions in X, with a column for each class or output if there are several.
            A row appears once for each fold that scored it, so test rows never do.
        """
        if self.out_of_fold is None or self.best_index is None:
            raise ValueError("Only a result with a winner, from tune or SearchCV, has out-of-fold predictions.")
        winner = self.trials[self.best_index]
        return self.out_of_fold.table(winner, method)

    def pareto(self) -> list[Trial]:
        """Return the complete trials that no other beats on every metric. A time with a limit counts as a metric.

        Returns
        -------
        list of Trial
            The best by the selecting metric first. It includes trials outside the limits.
        """
        return tradeoffs.pareto_front(self.trials, tradeoffs.measures(self))

    def plot(self, kind: str = "history", **options: Any) -> "Figure":
        """Draw the search.

        Parameters
        ----------
        kind : {"history", "coverage", "curve", "importance", "rounds", "tradeoff"}, default="history"
            What to draw.
        **options
            `ax`, to draw one panel into your own axes; `by="time"` for "history";
            `params`, two names for "coverage" and one or more for "curve"; `metric`, to draw another than the
            selecting one, or for "tradeoff" the metric or time to set against it.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from tuner_core.views import plots

        return plots.show(self, kind, **options)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page with the summary, findings, plots, trials and test details.

        Parameters
        ----------
        path : str or path
            The file to write.
        """
        from tuner_core.views import pages

        pages.write_report(self, path)

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields, with internal objects as plain lists and dicts, so that their classes may move."""
        state = dict(vars(self))
        state["models"] = [list(model) for model in self.models]
        state["out_of_fold"] = None if self.out_of_fold is None else self.out_of_fold.to_plain()
        state["recipe"] = None if self.recipe is None else self.recipe.to_plain()
        return with_format(state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(without_format(state))
        self.models = [ModelTrials(*model) for model in self.models]

        # These modules import scikit-learn, so they are loaded only if they are needed.
        if isinstance(self.out_of_fold, dict):
            from tuner_core.finish.out_of_fold import OutOfFold

            self.out_of_fold = OutOfFold(**self.out_of_fold)
        if self.recipe is not None:
            from tuner_core.finish.retraining import Recipe

            self.recipe = Recipe(**self.recipe)

    def __repr__(self) -> str:
        return summary.as_plain_text(self)

    def _repr_html_(self) -> str:
        from tuner_core.views import pages

        return pages.summary_html(self)
