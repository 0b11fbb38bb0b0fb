"""Show how a search is going: a bar for a person, and log records for a batch job."""

import logging
import sys
import threading
from typing import Any, NamedTuple

from tuner_core import Event

logger = logging.getLogger("tuner_core")

_LOG_SECONDS = 10  # The log gets a line on the progress this often.
_WAIT_SECONDS = 5  # A search that has no workers gives its first warning after this long.


class _WorkerWait(NamedTuple):
    """When a search began to wait for workers, and how many seconds after that its next warning is due."""

    since: float
    warn_after: float


# Several searches may run at once, so each dict is keyed by `Event.search`.
_bars: dict[int, "_Bar"] = {}
_last_logged: dict[int, float] = {}
_waits: dict[int, _WorkerWait] = {}
_screen_lock = threading.Lock()


def observe(event: Event) -> None:
    """Write an event to the log, and open, redraw or close its search's bar."""
    _log(event)
    if event.kind == "start" and _wants_bar(event.progress):
        with _screen_lock:
            if not _bars:  # A search within another, or beside it in a thread, leaves the screen to the first.
                _bars[event.search] = _Bar(event)
        return

    if event.search not in _bars:
        return
    if not event.searching:
        with _screen_lock:
            _bars.pop(event.search).close(event)
    elif event.kind == "progress":
        _bars[event.search].update(event)


def _log(event: Event) -> None:
    if not event.waiting:
        _waits.pop(event.search, None)

    if event.kind == "start":
        _last_logged[event.search] = 0
        logger.info("%s", _size_text(event))
    elif event.trial is not None:
        logger.debug("%r", event.trial)
    elif not event.searching and event.search in _last_logged:
        del _last_logged[event.search]
        logger.info("Search ended after %d fits in %.1f s: %s", event.done, event.elapsed, _score_text(event))
    elif event.waiting:
        _log_wait(event)
    elif event.searching:
        _log_progress(event)


def _log_progress(event: Event) -> None:
    seconds_since_logged = event.elapsed - _last_logged.get(event.search, 0)
    if seconds_since_logged > _LOG_SECONDS:
        _last_logged[event.search] = event.elapsed
        logger.info("%d of %d fits: %s", event.done, event.planned, _score_text(event))


def _log_wait(event: Event) -> None:
    """Say that there are no workers: at once, and then as a warning at ever longer intervals."""
    if event.search not in _waits:
        logger.info("Waiting for workers.")
        _waits[event.search] = _WorkerWait(event.elapsed, _WAIT_SECONDS)

    wait = _waits[event.search]
    waited = event.elapsed - wait.since
    if waited > wait.warn_after:
        logger.warning("Waiting for workers: the cluster has had none that can take a fit for %.0f s.", waited)
        _waits[event.search] = _WorkerWait(wait.since, 4 * wait.warn_after)


def _size_text(event: Event) -> str:
    return f"Searching {event.n_trials:,} candidates on {event.n_splits} folds: about {event.planned:,} fits"


def _score_text(event: Event) -> str:
    """Return the best score so far and any failures, as in "best 0.93 on one fold, 2 failed"."""
    score = event.leading if event.best is None else event.best
    if score is None:
        text = "no score yet"
    else:
        shown = -score if event.negated else score
        text = f"best {shown:.4g}"
        if event.best is None:
            text += " on one fold"

    if event.failed:
        text += f", {event.failed} failed"
    return text


def _in_notebook() -> bool:
    if "IPython" not in sys.modules:
        return False
    shell = sys.modules["IPython"].get_ipython()
    return hasattr(shell, "kernel")


def _wants_bar(option: bool | str) -> bool:
    if option != "auto":
        return bool(option)
    from rich.console import Console

    if _in_notebook():
        return True
    has_terminal = sys.stdout.isatty() and sys.stderr.isatty()
    return has_terminal and Console(stderr=True).is_terminal


class _Bar:
    """A rich bar. In a notebook it is redrawn as a cell's output, which needs no widgets."""

    def __init__(self, event: Event) -> None:
        from rich import progress
        from rich.console import Console

        self._notebook_output: Any = None
        self._bar = progress.Progress(
            progress.BarColumn(bar_width=20),
            progress.TextColumn("{task.completed:,}/{task.total:,} fits"),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            progress.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("", total=event.planned)
        if _in_notebook():
            from IPython.display import display

            print(_size_text(event))
            self._notebook_output = display(self._table(), display_id=True)
        else:
            self._bar.console.print(_size_text(event), highlight=False)
            self._bar.start()

    def update(self, event: Event) -> None:
        """Redraw."""
        # These words follow the bar's clock.
        if event.waiting:
            label = "waiting for workers,"
        elif event.searching:
            label = "left,"
        elif event.is_cut_short:
            label = "left when it stopped,"
        else:
            label = "in all,"

        description = f"{label} {_score_text(event)}"
        self._bar.update(self._task, completed=event.done, total=event.planned, description=description)
        if self._notebook_output:
            self._notebook_output.update(self._table())

    def close(self, event: Event) -> None:
        """Draw the last state, and give the terminal back."""
        if not event.is_cut_short:  # The planned fits were an estimate, and a finished search has a full bar.
            event = event._replace(planned=event.done)
        self.update(event)
        if not self._notebook_output:
            self._bar.stop()

    def _table(self) -> Any:
        return self._bar.make_tasks_table(self._bar.tasks)
