"""Every option of a search, with its type, its default and the values that it accepts.

`tune`, `SearchCV` and config files all take their options from here. The docstring of `tune` says what each one does.
"""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

import numpy as np

from tuner_core.basics.values import is_count, is_number
from tuner_core.contracts.protocols import Plan, Sampler, Scheduler
from tuner_core.contracts.records import Stage
from tuner_core.engine.backend import Backend
from tuner_core.trials.trial import Trial

# A plugin's name, or a mapping of "name" and its arguments.
Named = str | Mapping[str, Any]

# The value of an option that the call leaves to `config`. It is a string because scikit-learn allows only plain values
# as the defaults of an estimator.
UNSET: Any = "unset"


def is_unset(value: Any) -> bool:
    """Tell whether an option was left out."""
    return isinstance(value, str) and value == UNSET


def is_budget(n_trials: Any) -> bool:
    """Tell whether a value will do as `n_trials`."""
    is_endless = is_number(n_trials) and n_trials == math.inf
    return n_trials is None or is_count(n_trials) or is_endless


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_anything_but_true(value: Any) -> bool:
    return not (_is_flag(value) and value)


def _is_share(value: Any) -> bool:
    return is_number(value) and 0 < value < 1


def _is_list_of_stages(value: Any) -> bool:
    if not isinstance(value, list | tuple) or not value:
        return False
    return all(isinstance(stage, Stage) for stage in value)


class _Rule(NamedTuple):
    """The values that an option accepts, and the words by which an error describes them."""

    accepts: Callable[[Any], bool]
    description: str


def _flag_or(*words: str) -> _Rule:
    """Return the rule for an option that is True, False or one of some words."""

    def accepts(value: Any) -> bool:
        is_word = isinstance(value, str) and value in words
        return is_word or _is_flag(value)

    *others, last = ["True", "False", *(f'"{word}"' for word in words)]
    return _Rule(accepts, f"{', '.join(others)} or {last}")


def _none_or(accepts: Callable[[Any], bool], description: str) -> _Rule:
    return _Rule(lambda value: value is None or accepts(value), description)


_FLAG = _flag_or()
_BUDGET = _Rule(is_budget, "a whole number of 1 or more, math.inf with a time_budget, or None")
_COUNT = _none_or(is_count, "a whole number of 1 or more, or None")
_STAGES = _none_or(_is_list_of_stages, 'a list such as [Stage("random", n_trials=30), Stage("grid", narrow=True)]')
_FUNCTION = _none_or(callable, "a function that takes a dict of parameters")
_TIME = _Rule(
    _is_anything_but_true,
    "a column name, an index level, an array of times, False to ignore time, or None to look for it",
)
_LIMITS = _none_or(lambda value: isinstance(value, Mapping), 'a dict such as {"precision": {"min": 0.9}}')
_ERROR_SCORE = _Rule(lambda value: is_number(value) or value == "raise", 'a number, nan or "raise"')
_PATH = _none_or(lambda value: isinstance(value, str | os.PathLike) and value != "", "a path")
_SECONDS = _none_or(lambda value: is_number(value) and value > 0, "a positive number of seconds, or None")
_SEED = _none_or(
    lambda value: is_count(value, least=0) and value < 2**32, "a whole number from 0 to 2**32 - 1, or None"
)
_PLUGINS = _Rule(lambda value: isinstance(value, list | tuple), "a list of plugin objects or modules")
_TEST_SIZE = _none_or(
    lambda value: is_count(value) or _is_share(value),
    "a share between 0 and 1, a number of rows, or None for no test",
)
_TEST_ROWS = _none_or(lambda value: isinstance(value, tuple | list) and len(value) in (2, 3), "(X, y)")
_DICT = _none_or(lambda value: isinstance(value, Mapping), "a dict")


def _option(default: Any, rule: _Rule | None = None, *, python_only: bool = False) -> Any:
    """Declare an option. Without a rule, it is checked where it is used. `python_only` keeps it out of config files."""
    return field(default=UNSET, metadata={"default": default, "rule": rule, "python_only": python_only})


@dataclass(kw_only=True, eq=False, repr=False)
class CommonOptions:
    """The keywords that both `tune` and `SearchCV` take."""

    plan: Named | Plan = _option("auto")
    sampler: Named | Sampler = _option("auto")
    scheduler: Named | Scheduler = _option("auto")
    n_trials: float | None = _option(None, _BUDGET)
    patience: int | None = _option(None, _COUNT)
    stages: Sequence[Stage] | None = _option(None, _STAGES)
    start_from: Any = _option(None)
    where: Callable[[dict[str, Any]], Any] | None = _option(None, _FUNCTION, python_only=True)
    cv: Any = _option("auto")
    time: Any = _option(None, _TIME)
    scoring: Any = _option("auto")
    limits: Mapping[str, Mapping[str, float]] | None = _option(None, _LIMITS)
    select: Named | Callable[[Sequence[Trial]], Trial] = _option("best")
    refit: bool | Literal["ensemble", "best-fold"] = _option(True, _flag_or("ensemble", "best-fold"))
    threshold: bool | Literal["auto"] = _option("auto", _flag_or("auto"))
    return_train_score: bool = _option(False, _FLAG)
    error_score: float | Literal["raise"] = _option(math.nan, _ERROR_SCORE)
    backend: Named | Backend = _option("auto")
    share: bool = _option(True, _FLAG)
    store: str | os.PathLike[str] | None = _option(None, _PATH)
    time_budget: float | None = _option(None, _SECONDS)
    fit_timeout: float | None = _option(None, _SECONDS)
    random_state: int | None = _option(0, _SEED)
    progress: bool | Literal["auto"] = _option("auto", _flag_or("auto"))
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None
    plugins: Sequence[Any] = _option((), _PLUGINS, python_only=True)


@dataclass(kw_only=True, eq=False, repr=False)
class TuneOptions(CommonOptions):
    """The keywords of `tune`. `SearchCV` has no test, and takes what goes with the rows in `fit`."""

    test_size: float | None = _option(0.2, _TEST_SIZE)
    test: Sequence[Any] | None = _option(None, _TEST_ROWS, python_only=True)
    groups: Any = _option(None, python_only=True)
    sample_weight: Any = _option(None, python_only=True)
    fit_params: Mapping[str, Any] | None = _option(None, _DICT, python_only=True)


@dataclass(eq=False)
class Options(TuneOptions):
    """The space and the options of one search. Each has been checked, and has its default if it was unset."""

    space: Any = _option(None)

    def __post_init__(self) -> None:
        for name, declaration in DECLARATIONS.items():
            value = getattr(self, name)
            rule = declaration["rule"]
            if is_unset(value):
                setattr(self, name, declaration["default"])
            elif rule and not rule.accepts(value):
                raise ValueError(f"{name} must be {rule.description}, not {value!r:.80}.")


# What `_option` was given, by the option's name.
DECLARATIONS = {option.name: option.metadata for option in fields(Options) if option.metadata}
