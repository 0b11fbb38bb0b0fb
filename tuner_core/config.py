"""A search's options, merged from arguments, a config and the environment."""

import functools
import math
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from tuner_core.errors import unknown
from tuner_core.records import Stage
from tuner_core.space.dimensions import Int, Real
from tuner_core.values import is_count, is_number

P = ParamSpec("P")
T = TypeVar("T")

Named = str | Mapping[str, Any]  # a plugin's name, or a mapping of "name" and its arguments
UNSET: Any = "unset"  # an option that the call leaves to `config`; scikit-learn allows only plain values as defaults

_ENVIRONMENT_KEYS = ("backend", "progress")
_PYTHON_ONLY = ("groups", "sample_weight", "fit_params", "test", "plugins", "where")


@dataclass(frozen=True)
class Options:
    """Every option with its default. `tune` documents them."""

    space: Any = None
    plan: Any = "auto"
    sampler: Any = "auto"
    scheduler: Any = "auto"
    n_trials: float | None = None
    patience: int | None = None
    stages: Any = None
    start_from: Any = None
    where: Any = None
    cv: Any = "auto"
    scoring: Any = "auto"
    limits: Any = None
    select: Any = "best"
    refit: bool | str = True
    threshold: bool | str = "auto"
    return_train_score: bool = False
    error_score: Any = math.nan
    test_size: float | None = 0.2
    test: Any = None
    groups: Any = None
    time: Any = None
    sample_weight: Any = None
    fit_params: Mapping[str, Any] | None = None
    backend: Any = "auto"
    share: bool = True
    store: str | os.PathLike[str] | None = None
    time_budget: float | None = None
    fit_timeout: float | None = None
    random_state: int | None = 0
    progress: bool | str = "auto"
    plugins: Any = ()

    def __post_init__(self) -> None:
        for name, (accepts, expected) in _RULES.items():
            if not accepts(getattr(self, name)):
                raise ValueError(f"{name} must be {expected}, not {getattr(self, name)!r:.80}.")


def is_budget(n_trials: Any) -> bool:
    """Tell whether a value will do as `n_trials`."""
    return n_trials is None or is_count(n_trials) or (is_number(n_trials) and n_trials == math.inf)


def _flag_or(*words: str) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, bool | np.bool_) or (isinstance(value, str) and value in words)


_SECONDS = (lambda value: value is None or (is_number(value) and value > 0), "a positive number of seconds, or None")
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "n_trials": (is_budget, "a whole number of 1 or more, math.inf with a time_budget, or None"),
    "patience": (lambda value: value is None or is_count(value), "a whole number of 1 or more, or None"),
    "stages": (
        lambda value: value is None or (isinstance(value, list | tuple) and {*map(type, value)} == {Stage}),
        'a list such as [Stage("random", n_trials=30), Stage("grid", narrow=True)]',
    ),
    "where": (lambda value: value is None or callable(value), "a function that takes a dict of parameters"),
    "limits": (lambda value: isinstance(value, Mapping | None), 'a dict such as {"precision": {"min": 0.9}}'),
    "refit": (_flag_or("ensemble", "best-fold"), 'True, False, "ensemble" or "best-fold"'),
    "threshold": (_flag_or("auto"), 'True, False or "auto"'),
    "return_train_score": (_flag_or(), "True or False"),
    "error_score": (lambda value: is_number(value) or value == "raise", 'a number, nan or "raise"'),
    "test_size": (
        lambda value: value is None or is_count(value) or (is_number(value) and 0 < value < 1),
        "a share between 0 and 1, a number of rows, or None for no test",
    ),
    "test": (lambda value: value is None or (isinstance(value, tuple | list) and len(value) in (2, 3)), "(X, y)"),
    "time": (
        lambda value: not (isinstance(value, bool | np.bool_) and value),
        "a column name, an index level, an array of times, False to ignore time, or None to look for it",
    ),
    "fit_params": (lambda value: value is None or isinstance(value, Mapping), "a dict"),
    "share": (_flag_or(), "True or False"),
    "store": (lambda value: value is None or (isinstance(value, str | os.PathLike) and value != ""), "a path"),
    "time_budget": _SECONDS,
    "fit_timeout": _SECONDS,
    "random_state": (
        lambda value: value is None or (is_count(value, 0) and value < 2**32),
        "a whole number from 0 to 2**32 - 1, or None",
    ),
    "progress": (_flag_or("auto"), 'True, False or "auto"'),
    "plugins": (lambda value: isinstance(value, list | tuple), "a list of plugin objects or modules"),
}


def explaining_unknown_options(function: Callable[P, T]) -> Callable[P, T]:
    """Answer a wrong keyword with the option that may be meant, where Python would only refuse it."""

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        _check_keys(kwargs.keys() - {"estimator", "X", "y", "config"}, "option")
        return function(*args, **kwargs)

    return checked


def resolve(arguments: Mapping[str, Any]) -> Options:
    """Merge the options: an argument beats `config`, which beats TUNER_CONFIG, which beats the default."""
    given = {name: value for name, value in arguments.items() if not (isinstance(value, str) and value == UNSET)}
    config = given.pop("config", None)
    if given.get("space") is None:
        given.pop("space", None)
    if config is None:
        config = {}
    elif isinstance(config, Mapping):
        config = _interpret(config, "config")
    elif isinstance(config, str | os.PathLike):
        config = _read(config)
    else:
        raise ValueError(f"config must be the path of a TOML file or a mapping, not {config!r}.")
    return Options(**{**from_environment(), **config, **given})


def from_environment() -> dict[str, Any]:
    """Read the file that TUNER_CONFIG names, which may say where a search runs but never changes its answer."""
    path = os.environ.get("TUNER_CONFIG")
    config = _read(path, "TUNER_CONFIG file") if path else {}
    for key in config:
        if key not in _ENVIRONMENT_KEYS:
            raise ValueError(
                f"The TUNER_CONFIG file {path} may set only backend and progress, not {key!r}: "
                "pass that as an argument, or in a file given as config=."
            )
    return config


def _read(path: str | os.PathLike[str], what: str = "config file") -> dict[str, Any]:
    source = f"the {what} {path}"
    try:
        config = tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ValueError(f"Can't read {source}: {error.strerror}.") from error
    except ValueError as error:
        raise ValueError(f"Can't read {source}: {error}. It must be valid TOML, saved as UTF-8.") from error
    for key in config.keys() & _PYTHON_ONLY:
        raise ValueError(f"{key!r} in {source} holds data or code: pass it as an argument.")
    if isinstance(config.get("time"), list | dict):
        raise ValueError(f"'time' in {source} must be a name or false: pass an array of times as an argument.")
    return _interpret(_from_toml(config), source)


def _from_toml(value: Any, in_list: bool = False) -> Any:
    """Supply what TOML lacks: "None" is None, and a list within a list is a tuple."""
    if isinstance(value, dict):
        return {key: _from_toml(item) for key, item in value.items()}
    if isinstance(value, list):
        return (tuple if in_list else list)(_from_toml(item, in_list=True) for item in value)
    return None if value == "None" else value


def _interpret(config: Mapping[str, Any], source: str) -> dict[str, Any]:
    """Check a config's keys, and turn its tables into ranges and stages."""
    _check_keys(config, f"key in {source}:")
    options = dict(config)
    space = options.get("space")
    if isinstance(space, Mapping):
        options["space"] = _space(space)
    elif isinstance(space, list):
        options["space"] = [_space(one) if isinstance(one, Mapping) else one for one in space]
    if isinstance(options.get("stages"), list):
        options["stages"] = [_stage(one, source) if isinstance(one, Mapping) else one for one in options["stages"]]
    return options


def _check_keys(given: Iterable[str], what: str, record: type = Options) -> None:
    known = [field.name for field in fields(record)]
    for key in given:
        if key not in known:
            raise ValueError(f"Unknown {what} {key!r}. {_HINTS[key]}" if key in _HINTS else unknown(what, key, known))


# What Optuna and scikit-learn call our options.
_HINTS = {
    "n_jobs": 'All cores are used by default. For fewer, write backend={"name": "joblib", "n_jobs": 2}.',
    "n_iter": "The number of candidates is n_trials.",
    "seed": "The seed is random_state.",
    "timeout": "Seconds for the whole search are time_budget, and for one fit, fit_timeout.",
    "address": 'A cluster\'s address goes under [backend], with name = "dask".',
    "storage": "The file to resume from is store.",
    "gap": 'A gap belongs to the folds, as in cv={"name": "time_series", "gap": 7}.',
    "pruner": "Trials are dropped by the scheduler.",
    "callbacks": "To observe a search, give an object with a tuner_event hook in plugins.",
    "direction": "Higher scores are always better, so give scoring a negated error.",
    **dict.fromkeys(("param_grid", "param_distributions"), "The parameters to search are the space."),
    **dict.fromkeys(("verbose", "show_progress_bar"), "The bar is shown by progress."),
}


def _stage(table: Mapping[str, Any], source: str) -> Stage:
    _check_keys(table, f"key of a stage in {source}:", Stage)
    return Stage(**table)


def _space(table: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _range(name, values) if isinstance(values, Mapping) else values for name, values in table.items()}


def _range(name: str, table: Mapping[str, Any]) -> Real | Int:
    kinds = table.keys() - {"log", "step"}
    ends, log = table.get("real", table.get("int")), table.get("log", False)
    if kinds not in ({"real"}, {"int"}) or not isinstance(ends, list | tuple) or len(ends) != 2 or log not in (0, 1):
        raise ValueError(
            f"{name!r} in the config's space must be a list, {{real = [low, high]}} or {{int = [low, high]}}, "
            f"with log = true or a step if wanted, not {dict(table)!r}. A step's parameter is written step__parameter."
        )
    return (Real if "real" in table else Int)(ends[0], ends[1], log, step=table.get("step"))
