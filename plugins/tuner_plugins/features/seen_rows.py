"""Say which rows the final model has seen."""

from collections.abc import Iterator

from tuner_core import Feature, Holdout, Line, Result, Search


class SeenRows(Feature):
    """A model that has been tested lacks the test rows, which is easily overlooked when it is shipped."""

    order = 95

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Line]:
        """Name the model, its rows, and the way to fit it on all."""
        if result.best_estimator is None:
            return
        if search.options.refit == "best-fold":
            rows = "the training rows of its best fold"
        elif holdout is None:
            yield Line("Model", f"best_estimator is fitted on all {search.n_rows:,} rows")
            return
        else:
            lacking = f"latest {holdout.n_rows:,}" if holdout.is_latest else f"{holdout.n_rows:,} test rows"
            rows = f"{search.n_rows:,} rows, without the {lacking}"
        yield Line("Model", f"best_estimator is fitted on {rows}; see retrain(X, y)")
