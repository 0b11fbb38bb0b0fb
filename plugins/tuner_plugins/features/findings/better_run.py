"""Notice that the store holds a better trial than the winner."""

import math
from collections.abc import Iterator
from operator import itemgetter

from tuner_core import Feature, Finding, Holdout, Result, Search


class BetterRun(Feature):
    """Says when an earlier run in the store found a better trial.

    A search with other options tries other candidates, so even one with more trials may end lower.
    """

    order = 85

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Name the best earlier run on the same problem, if it beats every trial of this one."""
        # An earlier winner may break this search's limits, so a search with limits isn't compared.
        if not result.earlier_runs or result.limits:
            return
        earlier_run, earlier_score = max(result.earlier_runs, key=itemgetter(1))
        complete_scores = [trial.mean_score for trial in result.trials if trial.status == "complete"]
        own_score = max(complete_scores, default=result.cv_score)
        if earlier_score <= own_score or math.isclose(earlier_score, own_score, rel_tol=1e-9):
            return

        sign = -1 if result.negated else 1  # An error is kept negated, but shown as it is.
        store_path = str(search.options.store)
        yield Finding(
            "store",
            f"Run {earlier_run} in the store has a better CV score on the same folds, {sign * earlier_score:.5g} "
            f"against {sign * own_score:.5g}. To search on from its winner, pass start_from={store_path!r}.",
        )
