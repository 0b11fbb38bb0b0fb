"""What a worker reports of one fit, and what is kept of a failed one."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tuner_core.basics.pickling import public

MOST_KILLS = 3  # A fit whose process is killed this often, as for lack of memory, is itself the cause.


@dataclass(slots=True)
class Outcome:
    """What became of one cell: a trial, on one split, with a fraction of the training rows.

    Attributes
    ----------
    trial, split : int
        Which trial and split. For a probe or a call on a worker, `trial` is below zero.
    values : dict
        `fit_time`, `score_time`, and `test_<metric>` and `train_<metric>` for each metric.
    error : str or None
        The traceback or other reason why the cell has no score.
    cause : {"fit", "score", "nan", "crash", "killed", "timeout"} or None
        The kind of error. A cell whose process was "killed" from outside is tried again.
    warnings : tuple of (str, str)
        The qualified class name and the message of each warning.
    fitted : bool
        False if another cell's fit answered for this one.
    exception : BaseException or None
        What to raise on the driver, under `error_score="raise"`.
    transient : bool
        Whether a fault of the machine, such as a lack of memory, spoilt the cell. A resumed search runs it again.
    notes : tuple of str
        What the driver should log, such as a shortcut that failed.
    verdicts : tuple of (str, bool)
        For each shortcut that was checked against a plain fit while this cell ran: its key, and whether it passed.
    predictions : dict or None
        What the model predicted for the rows that were scored, by the method's name. It also holds `classes_`.
    answer : object
        For a call on a worker, what the function yielded. For a probe, its reading.
    row_losses : tuple of float or None
        If the job asks for them, the losses of the rows that were scored, summed in blocks. It is empty if the metric
        gives no loss for each row.
    probes : tuple of int
        The ids, in the store, of the probes that had to agree before this outcome counted.
    """

    trial: int
    split: int
    values: dict[str, float] = field(default_factory=dict)
    error: str | None = None
    cause: str | None = None
    warnings: tuple[tuple[str, str], ...] = ()
    fitted: bool = True
    exception: BaseException | None = None
    transient: bool = False
    notes: tuple[str, ...] = ()
    verdicts: tuple[tuple[str, bool], ...] = ()
    predictions: dict[str, Any] | None = None
    answer: Any = None
    probes: tuple[int, ...] = ()
    row_losses: tuple[float, ...] | None = None


@public
class Failure(NamedTuple):
    """Why a trial has no score on a split.

    Attributes
    ----------
    cause : {"fit", "score", "nan", "crash", "timeout"}
        The kind of error.
    error : str
        The traceback, or another explanation.
    """

    cause: str
    error: str
