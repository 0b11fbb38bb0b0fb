from .adapters.adapter import Boosting, FitArguments, ModelAdapter, Objective, adapter_of
from .adapters.curves import BestRounds, Curve
from .api.load import load
from .api.search_cv import SearchCV
from .api.tune import tune
from .basics.errors import SearchError, SearchInterrupted, WorkerError
from .contracts.protocols import Decomposer, Evaluate, Part, PartInput, Plan, Sampler, Scheduler, SharedFit, Shortcut
from .contracts.records import Event, Facts, Finding, Line, ModelFacts, Shape, Stage
from .contracts.stateful_sampler import StatefulSampler
from .drop_in import GridSearchCV, RandomizedSearchCV
from .engine.backend import Backend, Pool, Report
from .features.feature import Feature, FinalModel, Needs
from .features.search import Search
from .finish.holdout import Comparison, Holdout
from .finish.workers import Workers
from .hooks.specs import hookimpl
from .model.scoring import Metric
from .model.validation import Decision, Validation
from .result import Result
from .space.dimensions import Choice, Dimension, Int, Real
from .space.space import Params, Space, trials_needed
from .trials.evidence import Evidence, compare_trials, is_clear_gain
from .trials.outcomes import Failure, Outcome
from .trials.trial import Limit, Trial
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
