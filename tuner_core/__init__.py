"""Tune the hyperparameters of any scikit-learn-compatible model: hold out, search, refit, test once."""

from tuner_core.drop_in import GridSearchCV, RandomizedSearchCV
from tuner_core.errors import SearchError, SearchInterrupted
from tuner_core.estimators import SearchCV
from tuner_core.hookspecs import hookimpl
from tuner_core.protocols import Backend, Evaluate, Job, Pool, Report, Sampler, Scheduler, Shortcut, Task, Worker
from tuner_core.records import Event, Finding, Outcome, Shape, Stage, Trial
from tuner_core.result import Result
from tuner_core.search import tune
from tuner_core.space.dimensions import Choice, Dimension, Int, Real
from tuner_core.space.space import Params, Space, trials_needed

__version__ = "0.1.0"

__all__ = [
    "Backend",
    "Choice",
    "Dimension",
    "Evaluate",
    "Event",
    "Finding",
    "GridSearchCV",
    "Int",
    "Job",
    "Outcome",
    "Params",
    "Pool",
    "RandomizedSearchCV",
    "Real",
    "Report",
    "Result",
    "Sampler",
    "Scheduler",
    "SearchCV",
    "SearchError",
    "SearchInterrupted",
    "Shape",
    "Shortcut",
    "Space",
    "Stage",
    "Task",
    "Trial",
    "Worker",
    "hookimpl",
    "trials_needed",
    "tune",
]
