"""Tune the hyperparameters of any scikit-learn-compatible model: hold out, search, refit, test once."""

from tuner_core import migrations  # noqa: F401
from tuner_core.drop_in import GridSearchCV, RandomizedSearchCV
from tuner_core.engine.backend import Backend, Pool, Report
from tuner_core.errors import SearchError, SearchInterrupted
from tuner_core.estimators import SearchCV
from tuner_core.evidence import Evidence, compare_trials
from tuner_core.hookspecs import hookimpl
from tuner_core.loading import load
from tuner_core.protocols import Decomposer, Evaluate, Part, PartInput, Plan, Sampler, Scheduler, SharedFit, Shortcut
from tuner_core.records import Event, Finding, Shape, Stage
from tuner_core.result import Result
from tuner_core.search import tune
from tuner_core.space.dimensions import Choice, Dimension, Int, Real
from tuner_core.space.space import Params, Space, trials_needed
from tuner_core.trials import Failure, Outcome, Trial
from tuner_core.worker.job import Job
from tuner_core.worker.packed_job import PackedJob
from tuner_core.worker.task import Task
from tuner_core.worker.worker import Worker

__version__ = "0.2.0"

__all__ = [
    "Backend",
    "Choice",
    "Decomposer",
    "Dimension",
    "Evaluate",
    "Event",
    "Evidence",
    "Failure",
    "Finding",
    "GridSearchCV",
    "Int",
    "Job",
    "Outcome",
    "PackedJob",
    "Params",
    "Part",
    "PartInput",
    "Plan",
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
    "SharedFit",
    "Shortcut",
    "Space",
    "Stage",
    "Task",
    "Trial",
    "Worker",
    "compare_trials",
    "hookimpl",
    "load",
    "trials_needed",
    "tune",
]
