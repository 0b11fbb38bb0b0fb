"""Say which rows the final model has seen."""

from collections.abc import Iterator

from tuner_core import Feature, Holdout, Line, Result, Search


class SeenRows(Feature):
    """Adds a line to the summary that says on which rows `best_estimator` is fitted.

    A model that has been tested lacks the test rows, which is easily overlooked when it is shipped.
    """

    order = 95

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Line]:
        """Name the model, its rows, and the way to fit it on all."""
        if result.best_estimator is None:
            return
        yield Line("Model", f"best_estimator is fitted on {_describe_rows(search, holdout)}")


def _describe_rows(search: Search, holdout: Holdout | None) -> str:
    if search.options.refit == "best-fold":
        return "the training rows of its best fold; see retrain(X, y)"
    if holdout is None:
        return f"all {search.n_rows:,} rows"
    left_out = f"latest {holdout.n_rows:,}" if holdout.is_latest else f"{holdout.n_rows:,} test rows"
    return f"{search.n_rows:,} rows, without the {left_out}; see retrain(X, y)"
