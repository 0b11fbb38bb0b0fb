from .drop_in import GridSearchCV, RandomizedSearchCV
from .engine.backend import Backend, Pool, Report
from .errors import SearchError, SearchInterrupted, WorkerError
from .estimators import SearchCV
from .evidence import Evidence, compare_trials
from .hookspecs import hookimpl
from .loading import load
from .outcomes import Failure, Outcome
from .protocols import Decomposer, Evaluate, Part, PartInput, Plan, Sampler, Scheduler, SharedFit, Shortcut
from .records import Event, Finding, Shape, Stage
from .result import Result
from .search import tune
from .space.dimensions import Choice, Dimension, Int, Real
from .space.space import Params, Space, trials_needed
from .trials import Trial
from .worker.job import Job
from .worker.packed_job import PackedJob
from .worker.task import Task
from .worker.worker import Worker

__version__: str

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
    "WorkerError",
    "compare_trials",
    "hookimpl",
    "load",
    "trials_needed",
    "tune",
]
