"""Show how a search is going: a bar for a person, and log records for a batch job."""

import logging
import sys
import threading
from typing import Any

from tuner_core import Event

logger = logging.getLogger("tuner_core")

_LOG_SECONDS = 10
_WAIT_SECONDS = 5

_bars: dict[int, "_Bar"] = {}
_screen = threading.Lock()
_last_logged: dict[int, float] = {}
_waits: dict[int, tuple[float, float]] = {}  # by search: since when, and after how long to warn


def observe(event: Event) -> None:
    """Handle one event."""
    _log(event)
    if event.kind == "start" and _wants_bar(event.progress):
        with _screen:
            if not _bars:  # a search within another, or beside it in a thread, leaves the screen to the first
                _bars[event.search] = _Bar(event)
    elif not event.searching and event.search in _bars:
        with _screen:
            _bars.pop(event.search).close(event)
    elif event.kind == "progress" and event.search in _bars:
        _bars[event.search].update(event)


def _log(event: Event) -> None:
    if not event.waiting:
        _waits.pop(event.search, None)
    if event.kind == "start":
        _last_logged[event.search] = 0
        logger.info("%s", _opening(event))
    elif event.trial is not None:
        logger.debug("%r", event.trial)
    elif not event.searching and _last_logged.pop(event.search, None) is not None:
        logger.info("Search ended after %d fits in %.1f s: %s", event.done, event.elapsed, _standing(event))
    elif event.waiting:
        _log_wait(event)
    elif event.searching and event.elapsed - _last_logged.get(event.search, 0) > _LOG_SECONDS:
        _last_logged[event.search] = event.elapsed
        logger.info("%d of %d fits: %s", event.done, event.planned, _standing(event))


def _log_wait(event: Event) -> None:
    """Say that there are no workers: at once, and then as a warning at ever longer intervals."""
    if event.search not in _waits:
        logger.info("Waiting for workers.")
    since, next_warning = _waits.setdefault(event.search, (event.elapsed, _WAIT_SECONDS))
    if (waited := event.elapsed - since) > next_warning:
        logger.warning("Waiting for workers: the cluster has had none that can take a fit for %.0f s.", waited)
        _waits[event.search] = since, 4 * next_warning


def _opening(event: Event) -> str:
    return f"Searching {event.n_trials:,} candidates on {event.n_splits} folds: about {event.planned:,} fits"


def _standing(event: Event) -> str:
    score, note = (event.leading, " on one fold") if event.best is None else (event.best, "")
    best = "no score yet" if score is None else f"best {-score if event.negated else score:.4g}{note}"
    return best + (f", {event.failed} failed" if event.failed else "")


def _in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def _wants_bar(option: bool | str) -> bool:
    if option != "auto":
        return bool(option)
    from rich.console import Console

    return _in_notebook() or (sys.stdout.isatty() and sys.stderr.isatty() and Console(stderr=True).is_terminal)


class _Bar:
    """A rich bar. In a notebook it is redrawn as a cell's output, which needs no widgets."""

    def __init__(self, event: Event) -> None:
        from rich import progress
        from rich.console import Console

        self._handle: Any = None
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

            print(_opening(event))
            self._handle = display(self._bar.make_tasks_table(self._bar.tasks), display_id=True)
        else:
            self._bar.console.print(_opening(event), highlight=False)
            self._bar.start()

    def update(self, event: Event) -> None:
        """Redraw."""
        lead = "left," if event.searching else "in all,"
        if event.waiting:
            lead = "waiting for workers,"
        self._bar.update(
            self._task, completed=event.done, total=event.planned, description=f"{lead} {_standing(event)}"
        )
        if self._handle:
            self._handle.update(self._bar.make_tasks_table(self._bar.tasks))

    def close(self, event: Event) -> None:
        """Draw the last state, and give the terminal back."""
        self.update(event._replace(planned=event.done))
        if not self._handle:
            self._bar.stop()
