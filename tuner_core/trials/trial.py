"""A trial: its scores so far, and how they stand against the limits."""

import itertools
import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from tuner_core.basics.pickling import public, with_format, without_format
from tuner_core.basics.values import printable
from tuner_core.trials.outcomes import Failure, Outcome

MODEL = "model"  # The parameter that chooses among several models.
ROUNDS = "n_rounds"  # The column that holds a booster's best number of rounds. Other rounds here are a scheduler's.
TIMES = ("fit_time", "score_time")
PARTIAL = ("dropped", "pending")  # The statuses of trials that lack some folds or rows.

Standing = tuple[float, int, float]  # After a round: the fraction of the rows, the folds scored, and their mean.


@public
@dataclass
class Limit:
    """Bounds that a trial must keep in order to win, such as on its time or on a second metric.

    Attributes
    ----------
    name : str
        What the user called the quantity that is bounded.
    column : str
        The column of a trial whose mean gives that quantity.
    sign : int
        The mean is multiplied by this, which is -1 if the column holds the quantity negated.
    low, high : float
        The bounds, which may be infinite.
    growth : dict
        For a limit on the model itself: by a trial's number, the factor by which its final model exceeds the mean.
    usual_growth : float
        That factor for the trials that `growth` lacks.
    """

    name: str
    column: str
    sign: int
    low: float
    high: float
    growth: dict[int, float] = field(default_factory=dict)
    usual_growth: float = 1.0

    def value(self, trial: "Trial") -> float:
        """Return what the bounds apply to."""
        growth = self.growth.get(trial.number, self.usual_growth)
        return growth * self.sign * trial.mean(self.column)

    def excess(self, trial: "Trial") -> float:
        """Return how far outside a trial lies, as a share of the bound that it breaks. Infinity if it has no value."""
        value = self.value(trial)
        if self.low <= value <= self.high:
            return 0.0
        if not math.isfinite(value):
            return math.inf

        bound = self.low if value < self.low else self.high
        scale = abs(bound) if bound != 0 else 1
        return abs(value - bound) / scale

    def overshoots(self, trial: "Trial") -> dict[str, float]:
        """Return how far a trial is past each bound: about the log of their ratio, but defined for any sign."""
        overshoots = {}
        if math.isfinite(self.low):
            overshoots[f"min {self.name}"] = -_log_ratio(self.value(trial), self.low)
        if math.isfinite(self.high):
            overshoots[f"max {self.name}"] = _log_ratio(self.value(trial), self.high)
        return overshoots


def _log_ratio(value: float, bound: float) -> float:
    # asinh grows like a logarithm far from zero, and is a straight line through it. In hundredths of the bound, values
    # of the bound's own size lie in the logarithmic part.
    unit = abs(bound) / 100
    if unit == 0:
        unit = 1
    return math.asinh(value / unit) - math.asinh(bound / unit)


class SplitTable:
    """One trial's outcomes at one fraction of the rows: a row per split, kept in columns so that millions fit.

    `done` has a 1 for each split that was run, and `failures` holds those that failed, by split.
    """

    __slots__ = ("columns", "done", "failures")

    def __init__(self, n_splits: int) -> None:
        self.done = bytearray(n_splits)
        self.columns: dict[str, array[float]] = {}
        self.failures: dict[int, Failure] = {}

    def to_plain(self) -> dict[str, Any]:
        """Return the table as lists and dicts."""
        columns = {name: column.tolist() for name, column in self.columns.items()}
        return {"done": list(self.done), "columns": columns, "failures": self.failures}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "SplitTable":
        """Return the table that `to_plain` was given."""
        table = cls(0)
        table.done = bytearray(plain["done"])
        table.columns = {name: array("d", values) for name, values in plain["columns"].items()}
        table.failures = dict(plain["failures"])
        return table


@dataclass(slots=True)
class TrialLog:
    """What has happened to a trial. Whoever made the trial writes here, and everyone else reads through `Trial`.

    Attributes
    ----------
    tables : dict
        Its outcomes, by the fraction of the training rows.
    order : sequence of int
        The splits, in the order in which the rounds brought them.
    row_losses : dict
        By split, the losses of the rows that were scored. No pickle keeps them.
    is_pending : bool
        Whether its search may yet give it more folds.
    """

    metric: str
    n_splits: int
    error_score: float = math.nan
    tables: dict[float, SplitTable] = field(default_factory=dict)
    rounds: list[Standing] = field(default_factory=list)
    finished: float = 0.0
    limits: Sequence[Limit] = ()
    order: Sequence[int] = ()
    row_losses: dict[int, Sequence[float]] = field(default_factory=dict)
    is_pending: bool = False

    def add(self, outcome: Outcome, fraction: float) -> None:
        """Write an outcome into its split's row."""
        if fraction not in self.tables:
            self.tables[fraction] = SplitTable(self.n_splits)
        table = self.tables[fraction]
        for name, value in outcome.values.items():
            if name not in table.columns:
                table.columns[name] = array("d", [math.nan]) * self.n_splits
            table.columns[name][outcome.split] = value
        if outcome.error:
            table.failures[outcome.split] = Failure(outcome.cause or "fit", outcome.error)
        table.done[outcome.split] = 1
        if outcome.row_losses and fraction == 1:
            self.row_losses[outcome.split] = array("d", outcome.row_losses)

    def remove(self, split: int, fraction: float) -> None:
        """Empty a split's row."""
        table = self.tables[fraction]
        for column in table.columns.values():
            column[split] = math.nan
        table.failures.pop(split, None)
        table.done[split] = 0
        if not any(table.done):
            del self.tables[fraction]

    def end_round(self, trial: "Trial") -> None:
        """Note where this log's trial stands, if a round has taken it further."""
        if not self.tables:
            return
        self.order = trial.splits_by_round
        fraction = trial.fraction
        n_folds = len(trial.splits)
        if self.rounds:
            last_fraction, last_n_folds, _ = self.rounds[-1]
            if fraction == last_fraction and n_folds == last_n_folds:
                return
        self.rounds.append((fraction, n_folds, trial.mean_score))


@public
class Trial:
    """One candidate and its scores so far. It is read-only: the dicts and lists that it returns are copies."""

    __slots__ = ("_family", "_key", "_log", "_number", "_params")

    def __init__(self, number: int, params: dict[str, Any], key: str, family: int, log: TrialLog) -> None:
        self._number = number
        self._params = params
        self._key = key
        self._family = family
        self._log = log

    @property
    def number(self) -> int:
        """Its place in the order proposed. A sampler may also see trials of `start_from`, numbered below zero."""
        return self._number

    @property
    def params(self) -> dict[str, Any]:
        """The parameter values."""
        return dict(self._params)

    @property
    def key(self) -> str:
        """A text that is equal for equal parameters."""
        return self._key

    @property
    def family(self) -> int:
        """Its own number, or that of the trial whose fits give this one for free. A family costs one fit a split."""
        return self._family

    @property
    def is_free(self) -> bool:
        """Whether it came along with another trial, and was not proposed by the sampler."""
        return self._family != self._number

    @property
    def metric(self) -> str:
        """The name of the selecting metric."""
        return self._log.metric

    @property
    def n_splits(self) -> int:
        """The number of folds in the search."""
        return self._log.n_splits

    @property
    def status(self) -> Literal["complete", "dropped", "failed", "pending"]:
        """Whether it has a score on all folds with all rows, or failed on one. Until then it counts as "dropped".

        In a stored run that has not ended, or after an interrupt, it is "pending" instead.
        """
        table = self._table(None)
        if table.failures:
            return "failed"
        if self.fraction == 1 and all(table.done):
            return "complete"
        return "pending" if self._log.is_pending else "dropped"

    @property
    def excess(self) -> float:
        """How far its means so far lie outside the search's `limits`, in shares of the bounds. Only 0 can win."""
        if not self._log.limits or not self._log.tables:
            return 0.0
        return sum(limit.excess(self) for limit in self._log.limits)

    @property
    def is_within_limits(self) -> bool:
        """Whether its means so far keep the search's `limits`, so that its `excess` is 0."""
        return self.excess == 0

    @property
    def overshoots(self) -> dict[str, float]:
        """How far the trial is past each bound in `limits`, on a log scale. A bound that it keeps gives 0 or less."""
        overshoots: dict[str, float] = {}
        for limit in self._log.limits:
            overshoots |= limit.overshoots(self)
        return overshoots

    @property
    def fractions(self) -> list[float]:
        """The fractions of the training rows that it was fitted on, in rising order. Empty before its first fit."""
        return sorted(self._log.tables)

    @property
    def has_begun(self) -> bool:
        """Whether it has had a fit on any fold, be that with all rows or with some."""
        return bool(self._log.tables)

    @property
    def fraction(self) -> float:
        """The largest of `fractions`, or 0 before its first fit. Its scores, splits and status are those at it."""
        return max(self._log.tables, default=0.0)

    @property
    def splits(self) -> list[int]:
        """The splits that were run."""
        return [split for split, done in enumerate(self._table(None).done) if done]

    @property
    def splits_by_round(self) -> list[int]:
        """The same splits, those of earlier rounds first."""
        done = self._table(None).done
        in_order = dict.fromkeys([*self._log.order, *range(len(done))])
        return [split for split in in_order if done[split]]

    def has(self, split: int, fraction: float) -> bool:
        """Tell whether a split was run with a fraction of the training rows."""
        table = self._log.tables.get(fraction)
        return table is not None and bool(table.done[split])

    @property
    def scores(self) -> tuple[float, ...]:
        """The selecting metric on each split: NaN where it wasn't run, and `error_score` where it failed."""
        return self.column(f"test_{self.metric}")

    def scores_at(self, fraction: float) -> tuple[float, ...]:
        """Return the selecting metric on each split at a fraction of the rows: NaN where it wasn't run or failed."""
        table = self._table(fraction)
        scores = list(table.columns.get(f"test_{self.metric}", [math.nan] * self.n_splits))
        for split in table.failures:
            scores[split] = math.nan
        return tuple(scores)

    def row_losses(self, split: int) -> Sequence[float] | None:
        """Return the losses of a split's rows, summed in up to 32 blocks of rows that are the same for all trials.

        It is None unless the scheduler has `reads_row_losses`, the metric has such losses, and rows are independent.
        """
        losses = self._log.row_losses.get(split)
        return tuple(losses) if losses else None

    @property
    def mean_score(self) -> float:
        """The mean of `scores` over the splits that were run."""
        return self.mean(f"test_{self.metric}")

    @property
    def std_score(self) -> float:
        """The standard deviation of `scores` over the splits that were run."""
        mean = self.mean_score
        scores = self.scores
        deviations = [scores[split] - mean for split in self.splits]
        if not deviations:
            return math.nan
        variance = sum(deviation * deviation for deviation in deviations) / len(deviations)
        return math.sqrt(variance)

    @property
    def columns(self) -> list[str]:
        """What was recorded: `fit_time`, `score_time`, `test_<metric>`, `train_<metric>` and any `n_rounds`."""
        return list(self._table(None).columns)

    def column(self, name: str) -> tuple[float, ...]:
        """Return one of `columns`, with a value for each split."""
        table = self._table(None)
        values = list(table.columns.get(name, [math.nan] * self.n_splits))
        for split, failure in table.failures.items():
            was_scored = failure.cause == "nan"  # It failed only because its score was NaN or infinite.
            if math.isnan(values[split]) and not was_scored:
                values[split] = 0.0 if name in TIMES else self._log.error_score
        return tuple(values)

    def mean(self, name: str) -> float:
        """Return the mean of a column over the splits that were run."""
        table = self._table(None)
        column: Sequence[float] | None = table.columns.get(name)
        if column is None or table.failures:  # Only then is there anything to fill in, which takes a copy.
            column = self.column(name)

        values = list(itertools.compress(column, table.done))
        if not values:
            return math.nan
        return sum(values) / len(values)

    def failures(self, fraction: float | None = None) -> dict[int, Failure]:
        """Return the failure on each split that has one, at a fraction of the rows: by default, the largest."""
        return dict(self._table(fraction).failures)

    @property
    def error(self) -> str | None:
        """Why it failed, on the first split where it did."""
        failures = self._table(None).failures
        if not failures:
            return None
        return failures[min(failures)].error

    @property
    def rounds(self) -> list[Standing]:
        """After each round that it took part in: the fraction of rows, the folds scored, and their mean score."""
        return list(self._log.rounds)

    @property
    def finished(self) -> float:
        """Seconds from the start of the search to its latest score."""
        return self._log.finished

    def renamed(self, number: int, params: dict[str, Any], key: str, family: int, limits: Sequence[Limit]) -> "Trial":
        """Return a trial with these scores and another identity. A limit on a column that it lacks is left out."""
        known = [limit for limit in limits if limit.column in self.columns]
        return Trial(number, params, key, family, replace(self._log, limits=known))

    def by_metric(self, metric: str) -> "Trial":
        """Return the same trial with another of its metrics as the selecting one, and without its `rounds`."""
        log = replace(self._log, metric=metric, rounds=[])
        return Trial(self._number, self._params, self._key, self._family, log)

    def _table(self, fraction: float | None) -> SplitTable:
        """Return the outcomes at a fraction of the rows, by default the largest. Without any, the table is empty."""
        tables = self._log.tables
        if fraction is None and 1.0 in tables:  # This is the usual case, which views meet many times for each trial.
            return tables[1.0]
        if not fraction:
            fraction = max(tables, default=0.0)
        if fraction in tables:
            return tables[fraction]
        return SplitTable(self.n_splits)

    def __getstate__(self) -> dict[str, Any]:
        log = {field.name: getattr(self._log, field.name) for field in fields(self._log)}
        del log["row_losses"]
        log["tables"] = {fraction: table.to_plain() for fraction, table in self._log.tables.items()}
        state = {"number": self._number, "params": self._params, "key": self._key, "family": self._family, "log": log}
        return with_format(state)

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple):  # Release 0.2 pickled the slots as they were.
            _, slots = state
            arguments = {name.removeprefix("_"): value for name, value in slots.items()}
            Trial.__init__(self, **arguments)
            self._log.row_losses = {}
            self._log.is_pending = False
            return

        state = without_format(state)
        log = state["log"]
        tables = {fraction: SplitTable.from_plain(table) for fraction, table in log["tables"].items()}
        state["log"] = TrialLog(**(log | {"tables": tables}))
        Trial.__init__(self, **state)

    def __repr__(self) -> str:
        return printable(f"Trial({self._params!r}, mean_score={self.mean_score:.4g}, status={self.status!r})")
