"""Turn `start_from` into the settings to try first, and the earlier trials that a sampler may learn from.

Each such setting is a *start*. An *alternative* is one dict of a space, which may be a list of dicts.
"""

import json
import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from tuner_core.basics.values import is_estimator
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.engine.starts import Start
from tuner_core.fingerprints.digest import fingerprint
from tuner_core.model.building import configure
from tuner_core.options.definitions import Options
from tuner_core.prepare.models import as_listed
from tuner_core.prepare.spaces import PARAMETER_ERRORS
from tuner_core.space.dimensions import Choice, Dimension
from tuner_core.space.nested import Nested, flat_name, named_parts
from tuner_core.space.space import Params, Space, dimensions_named
from tuner_core.store.encoding import dumps
from tuner_core.store.identity import Identity
from tuner_core.store.reading import read_runs
from tuner_core.trials.ranking import tied_for_best
from tuner_core.trials.trial import MODEL, Trial
from tuner_core.worker.job import Job


def starts_from_own_store(options: Options) -> bool:
    """Tell whether a search starts from the store that it writes to."""
    return any(_is_own_store(source, options) for source in _sources(options))


def fingerprint_call(job: Job, space: Space, options: Options) -> str:
    """Return a digest of a problem and of how it is searched, by which a call knows its earlier attempts in a store."""
    problem = Identity(job).problem
    strategy = (options.plan, options.sampler, options.scheduler, options.n_trials, options.stages, options.where)
    return fingerprint((problem, space.alternatives, strategy, options.limits, options.threshold, options.patience))


def make_starts(estimator: Any, space: Space, options: Options, call: str | None) -> list[Start]:
    """Return a start for each dict, for the winner of each result, and for the winner of each run in a store.

    `call` is from `fingerprint_call` if the search starts from its own store, and is None otherwise.
    """
    starts = []
    for source in map(_unwrap_search, _sources(options)):
        if isinstance(source, Mapping):
            starts.append(_from_dict(source, estimator, space))
        elif isinstance(source, ResultFields):
            starts += _from_result(source, estimator, space)
        elif isinstance(source, str | os.PathLike):
            starts += _from_store(source, estimator, space, options, call)
        else:
            raise ValueError(f"start_from takes dicts of parameters, results and paths of stores, not {source!r:.80}.")
    return starts


def _sources(options: Options) -> list[Any]:
    if options.start_from is None:
        return []
    if isinstance(options.start_from, list | tuple):
        return list(options.start_from)
    return [options.start_from]


def _unwrap_search(source: Any) -> Any:
    """Return the result of a fitted search, or the best parameters of one of scikit-learn's, or else the source."""
    if hasattr(source, "result_"):
        return source.result_
    return getattr(source, "best_params_", source)


def _is_own_store(source: Any, options: Options) -> bool:
    if not (options.store and isinstance(source, str | os.PathLike)):
        return False
    source_path = Path(source).expanduser().resolve()
    own_path = Path(options.store).expanduser().resolve()
    return source_path == own_path


def _from_dict(setting: Mapping[str, Any], estimator: Any, space: Space) -> Start:
    params = _completed(setting, estimator, space)
    if not _is_allowed(params, space):
        raise ValueError(f"where rejects {dict(setting)!r} in start_from: change one of them.")
    return Start(params)


def _from_result(result: ResultFields, estimator: Any, space: Space) -> list[Start]:
    if result.best_index is None:
        raise ValueError("A result in start_from has no winner: give a dict of parameters in its place.")
    winner = result.trials[result.best_index]
    return _from_trials(result.trials, winner, estimator, space)


def _from_store(path: Any, estimator: Any, space: Space, options: Options, call: str | None) -> list[Start]:
    is_own = _is_own_store(path, options)
    if is_own and not Path(path).expanduser().exists():
        return []

    starts = []
    refusal = None
    for run in read_runs(path):
        # To resume, a search must start as it did the first time, so only the runs before its first attempt count.
        if is_own and run.summary.get("call") == call:
            break
        winner = _winner_of(run.trials, run.summary.get("best_index"))
        if winner is None:
            continue
        try:
            starts += _from_trials(run.trials, winner, estimator, space)
        except ValueError as error:  # A store may hold the searches of other models too.
            refusal = error

    if starts or is_own:
        return starts
    if refusal is not None:
        raise refusal
    raise ValueError(f"The store {path} in start_from has no complete trial to start from.")


def _winner_of(trials: list[Trial], best_index: int | None) -> Trial | None:
    """Return the winner of a stored run, or its best complete trial if it named none."""
    if best_index is not None:
        return trials[best_index]
    best = tied_for_best(trials)
    return best[0] if best else None


def _from_trials(trials: list[Trial], winner: Trial, estimator: Any, space: Space) -> list[Start]:
    """Return a start for the winner of an earlier search, or none if `where` rejects its setting."""

    def params_of(trial: Trial) -> Params:
        return _completed(_restored_params(trial, space), estimator, space)

    def earlier() -> Iterator[tuple[Params, Trial]]:
        for trial in trials:
            try:
                yield params_of(trial), trial
            except ValueError:  # This search has no such candidate, so a sampler can't learn from it.
                continue

    params = params_of(winner)
    if not _is_allowed(params, space):
        return []
    return [Start(params, winner, earlier)]


def _is_allowed(params: Params, space: Space) -> bool:
    """Tell whether `where` allows a setting.

    `where` was written for the space, so it may raise an error on a value outside, such as a default of None. Such a
    setting counts as allowed.
    """
    try:
        return space.allows(params)
    except ValueError:
        if params in space:
            raise
        return True


def _restored_params(trial: Trial, space: Space) -> Params:
    """Return a trial's parameters as they were. A store has lists for tuples, and text for objects."""
    params = trial.params  # This is a copy.
    for name, stored in trial.params.items():
        may_have_changed = isinstance(stored, str | list | dict)
        # The trial's key has "name=..." for each original value. It shows a value that really was a text by its repr.
        if may_have_changed and f"{name}={stored!r}" not in trial.key:
            params[name] = _restored_value(name, stored, trial.key, space)
    return params


def _restored_value(name: str, stored: Any, key: str, space: Space) -> Any:
    """Return the value that a store has written as `stored`.

    Several values may be written alike. The trial's key has the original as `space.name_of` gives it, so a value that
    matches the key is preferred. Failing that, any value of the space that is written as `stored` will do.
    """
    dimensions = dimensions_named(name, space)
    listed = []
    for dimension in dimensions:
        if isinstance(dimension, Choice) and not dimension.numeric:
            listed += [value for value in dimension.values if _as_stored(value) == stored]

    possible = [*listed, _as_tuple(stored), stored]
    named_in_key = [value for value in possible if f"{name}={space.name_of(value)}" in key]

    assembled = []
    for dimension in dimensions:
        value = _in_shape(stored, dimension) if isinstance(dimension, Nested) else None
        if value is not None:
            assembled.append(value)

    best_first = named_in_key + listed + assembled
    if not best_first:
        raise ValueError(
            f"The store in start_from has only the text {stored!r} for {name}, and the space lists no such value: "
            "list it, or give the setting as a dict."
        )
    return best_first[0]


def _in_shape(stored: Any, shape: Nested) -> Any:
    """Return the value that a store has written as `stored`, if it fits a tuple or a dict of ranges, or else None."""
    # A store turns a dict's keys into text, so the items are matched by their flat names.
    items = dict(named_parts("", stored))
    values = {}
    for path in shape.ranges:
        name = flat_name("", path)
        if name not in items:
            return None
        values[path] = items[name]

    value = shape.assemble(values)
    return value if _as_stored(value) == stored else None


def _as_stored(value: Any) -> Any:
    return json.loads(dumps(value))


def _as_tuple(value: Any) -> Any:
    return tuple(map(_as_tuple, value)) if isinstance(value, list) else value


def _completed(setting: Mapping[str, Any], estimator: Any, space: Space) -> Params:
    """Return a setting with the parameters of its nearest alternative. Those it lacks get the estimator's values."""
    if not all(isinstance(name, str) for name in setting):
        raise ValueError(f"A setting in start_from must have parameter names as its keys, not {dict(setting)!r:.80}.")
    setting = as_listed(setting, space)  # The space may hold the setting's model inside a calibrator.
    alternative = max(space.alternatives, key=partial(_nearness, setting))

    params = dict(setting)
    for name, dimension in alternative.items():
        if dimension.size == 1 and is_estimator(dimension.decode(0)):  # It says which model the alternative is for.
            params.setdefault(name, dimension.decode(0))

    try:
        own_values = configure(estimator, params, seed=None).get_params()
    except PARAMETER_ERRORS as error:
        hint = _hint(params, alternative)
        raise ValueError(f"The estimator refused {dict(setting)!r:.200} in start_from: {error}{hint}") from error

    # The alternative's parameters come first, in its order, and then any others of the setting.
    values = own_values | params
    completed = {name: values[name] for name in alternative if name in values}
    return completed | params


def _nearness(setting: Mapping[str, Any], alternative: Mapping[str, Dimension]) -> tuple[int, ...]:
    """Return a key that is highest for the alternative that a setting is meant for.

    The same models count most, then the same names, then values that lie inside, and last, few other parameters.
    """
    shared = [name for name in setting if name in alternative]
    inside = [name for name in shared if setting[name] in alternative[name]]
    same_models = [name for name in inside if is_estimator(setting[name])]
    return len(same_models), len(shared), len(inside), -len(alternative)


def _hint(params: Params, alternative: Mapping[str, Dimension]) -> str:
    """Return advice for a refused setting that names one of several models, and else an empty text."""
    if MODEL not in params:
        return ""
    if MODEL in alternative:
        return f' Of several models, name a parameter as in "{MODEL}__C".'
    return " To go on with one of several models, give it in a list of one."
