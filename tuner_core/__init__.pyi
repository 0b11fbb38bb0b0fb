from .adapters import Boosting, FitArguments, ModelAdapter, Objective, adapter_of
from .curves import BestRounds, Curve
from .drop_in import GridSearchCV, RandomizedSearchCV
from .engine.backend import Backend, Pool, Report
from .errors import SearchError, SearchInterrupted, WorkerError
from .estimators import SearchCV
from .evidence import Evidence, compare_trials, is_clear_gain
from .features.feature import Feature, FinalModel, Needs
from .features.search import Search
from .finish.holdout import Comparison, Holdout
from .finish.rivals import Workers
from .hookspecs import hookimpl
from .loading import load
from .model.scoring import Metric
from .model.validation import Decision, Validation
from .outcomes import Failure, Outcome
from .protocols import Decomposer, Evaluate, Part, PartInput, Plan, Sampler, Scheduler, SharedFit, Shortcut
from .records import Event, Facts, Finding, Line, ModelFacts, Shape, Stage
from .result import Result
from .search import tune
from .space.dimensions import Choice, Dimension, Int, Real
from .space.space import Params, Space, trials_needed
from .stateful import StatefulSampler
from .trials import Limit, Trial
from .worker.job import Job
from .worker.packed_job import PackedJob
from .worker.task import Task
from .worker.worker import Worker

__version__: str

__all__ = [
    "Backend",
    "BestRounds",
    "Boosting",
    "Choice",
    "Comparison",
    "Curve",
    "Decision",
    "Decomposer",
    "Dimension",
    "Evaluate",
    "Event",
    "Evidence",
    "Facts",
    "Failure",
    "Feature",
    "FinalModel",
    "Finding",
    "FitArguments",
    "GridSearchCV",
    "Holdout",
    "Int",
    "Job",
    "Limit",
    "Line",
    "Metric",
    "ModelAdapter",
    "ModelFacts",
    "Needs",
    "Objective",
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
    "Search",
    "SearchCV",
    "SearchError",
    "SearchInterrupted",
    "Shape",
    "SharedFit",
    "Shortcut",
    "Space",
    "Stage",
    "StatefulSampler",
    "Task",
    "Trial",
    "Validation",
    "Worker",
    "WorkerError",
    "Workers",
    "adapter_of",
    "compare_trials",
    "hookimpl",
    "is_clear_gain",
    "load",
    "trials_needed",
    "tune",
]
