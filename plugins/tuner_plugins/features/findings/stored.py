"""Notice that the store holds a better trial than the winner."""

import math
from collections.abc import Iterator

from tuner_core import Feature, Finding, Holdout, Result, Search


class BetterRun(Feature):
    """A search with other options tries other candidates, so even one with more trials may end lower."""

    order = 85

    def report(self, search: Search, result: Result, holdout: Holdout | None) -> Iterator[Finding]:
        """Name the best earlier run on the same problem, if it beats every trial of this one."""
        # Under other limits, a higher score may be that of a trial which mustn't win.
        if not result.earlier_runs or result.limits:
            return
        run, score = max(result.earlier_runs, key=lambda earlier: earlier[1])
        complete = [trial.mean_score for trial in result.trials if trial.status == "complete"]
        own = max(complete, default=result.cv_score)
        if score <= own or math.isclose(score, own, rel_tol=1e-9):
            return
        sign = -1 if result.negated else 1
        yield Finding(
            "store",
            f"Run {run} in the store has a better CV score on the same folds, {sign * score:.5g} against "
            f"{sign * own:.5g}. To search on from its winner, pass start_from={str(search.options.store)!r}.",
        )
