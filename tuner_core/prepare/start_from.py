"""Turn `start_from` into the settings to try first, and the earlier trials that a sampler may learn from."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tuner_core.basics.values import is_estimator
from tuner_core.contracts.result_fields import ResultFields
from tuner_core.engine.starts import Start
from tuner_core.fingerprints.digest import fingerprint
from tuner_core.model.building import configure
from tuner_core.options.definitions import Options
from tuner_core.prepare.models import as_listed
from tuner_core.space.dimensions import Choice
from tuner_core.space.nested import Nested, flat_name, named_parts
from tuner_core.space.space import Params, Space
from tuner_core.store.encoding import dumps
from tuner_core.store.identity import Identity
from tuner_core.store.reading import read_runs
from tuner_core.trials.ranking import tied_for_best
from tuner_core.trials.trial import MODEL, Trial
from tuner_core.worker.job import Job


def starts_from_own_store(options: Options) -> bool:
    """Tell whether a search starts from the store that it writes to."""
    return any(_is_own_store(source, options) for source in _sources(options))


def name_call(job: Job, space: Space, options: Options) -> str:
    """Return a digest of a problem and of how it is searched, by which a call knows its earlier attempts in a store."""
    strategy = options.plan, options.sampler, options.scheduler, options.n_trials, options.stages, options.where
    return fingerprint(
        (Identity(job).problem, space.alternatives, strategy, options.limits, options.threshold, options.patience)
    )


def make_starts(estimator: Any, space: Space, options: Options, call: str | None) -> list[Start]:
    """Return a start for each dict, for the winner of each result, and for that of each run in a store."""
    starts = []
    for given in _sources(options):
        source = given.result_ if hasattr(given, "result_") else getattr(given, "best_params_", given)
        if isinstance(source, Mapping):
            starts.append(Start(_completed(source, estimator, space)))
            if not _is_allowed(starts[-1].params, space):
                raise ValueError(f"where rejects {dict(source)!r} in start_from: change one of them.")
        elif isinstance(source, ResultFields):
            if source.best_index is None:
                raise ValueError("A result in start_from has no winner: give a dict of parameters in its place.")
            starts += _from_trials(source.trials, source.trials[source.best_index], estimator, space)
        elif isinstance(source, str | os.PathLike):
            starts += _from_store(source, estimator, space, options, call)
        else:
            raise ValueError(f"start_from takes dicts of parameters, results and paths of stores, not {source!r:.80}.")
    return starts


def _sources(options: Options) -> list[Any]:
    given = options.start_from
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def _is_own_store(source: Any, options: Options) -> bool:
    if not (options.store and isinstance(source, str | os.PathLike)):
        return False
    return Path(source).expanduser().resolve() == Path(options.store).expanduser().resolve()


def _from_store(path: Any, estimator: Any, space: Space, options: Options, call: str | None) -> list[Start]:
    is_own = _is_own_store(path, options)
    if is_own and not Path(path).expanduser().exists():
        return []
    starts, refusal = list[Start](), None
    for run in read_runs(path):
        if is_own and run.summary.get("call") == call:  # to resume, it must start as it did the first time
            break
        index = run.summary.get("best_index")
        winner = next(iter(tied_for_best(run.trials)), None) if index is None else run.trials[index]
        try:
            starts += _from_trials(run.trials, winner, estimator, space) if winner else []
        except ValueError as error:  # a store may hold the searches of other models too
            refusal = error
    if not starts and not is_own:
        raise refusal or ValueError(f"The store {path} in start_from has no complete trial to start from.")
    return starts


def _from_trials(trials: list[Trial], winner: Trial, estimator: Any, space: Space) -> Iterator[Start]:
    def params_of(trial: Trial) -> Params:
        return _completed(_revived(trial, space), estimator, space)

    def earlier() -> Iterator[tuple[Params, Trial]]:
        for trial in trials:
            try:
                yield params_of(trial), trial
            except ValueError:
                continue

    if _is_allowed(params := params_of(winner), space):
        yield Start(params, winner, earlier)


def _is_allowed(params: Params, space: Space) -> bool:
    """Ask `where`. It was written for the space, so it may fail on a value outside, such as a default of None."""
    try:
        return space.allows(params)
    except ValueError:
        if params in space:
            raise
        return True


def _revived(trial: Trial, space: Space) -> Params:
    """Return a trial's parameters as they were. A store has lists for tuples, and text for objects."""
    params = trial.params
    for name, stored in trial.params.items():
        if not isinstance(stored, str | list | dict) or f"{name}={stored!r}" in trial.key:
            continue
        dimensions = (one[name] for one in space.alternatives if isinstance(one.get(name), Choice))
        listed = [
            value
            for one in dimensions
            if not one.numeric
            for value in one.grid(0)
            if json.loads(dumps(value)) == stored
        ]
        exact = [value for value in listed if f"{name}={space.name_of(value)}" in trial.key]
        plain = [value for value in (_as_tuple(stored), stored) if f"{name}={space.name_of(value)}" in trial.key]
        shapes = [shape for one in space.alternatives if isinstance(shape := one.get(name), Nested)]
        listed += [value for shape in shapes if (value := _in_shape(stored, shape)) is not None]
        if not (found := exact or plain or listed):
            raise ValueError(
                f"The store in start_from has only the text {stored!r} for {name}, and the space lists no such value: "
                "list it, or give the setting as a dict."
            )
        params[name] = found[0]
    return params


def _in_shape(stored: Any, shape: Nested) -> Any:
    """Return the value of a shape that a store has written this way, or None. Its keys are text there."""
    parts = dict(named_parts("", stored))
    if any(flat_name("", path) not in parts for path in shape.ranges):
        return None
    value = shape.assemble({path: parts[flat_name("", path)] for path in shape.ranges})
    return value if json.loads(dumps(value)) == stored else None


def _as_tuple(value: Any) -> Any:
    return tuple(map(_as_tuple, value)) if isinstance(value, list) else value


def _completed(setting: Mapping[str, Any], estimator: Any, space: Space) -> Params:
    """Return a setting with the estimator's own value for each parameter of the nearest alternative that it lacks."""
    if not all(isinstance(name, str) for name in setting):
        raise ValueError(f"A setting in start_from must have parameter names as its keys, not {dict(setting)!r:.80}.")

    def nearness(alternative: Mapping[str, Any]) -> tuple[int, ...]:
        shared = [name for name in setting if name in alternative]
        inside = [name for name in shared if setting[name] in alternative[name]]
        return sum(is_estimator(setting[name]) for name in inside), len(shared), len(inside), -len(alternative)

    setting = as_listed(setting, space)
    alternative, params = max(space.alternatives, key=nearness), dict(setting)
    for name, dimension in alternative.items():
        if dimension.size == 1 and is_estimator(dimension.decode(0)):  # it says which model the alternative is for
            params.setdefault(name, dimension.decode(0))
    try:
        own = configure(estimator, params, None).get_params()
    except (ValueError, AttributeError, TypeError) as error:
        hint = ""
        if MODEL in params and MODEL in alternative:
            hint = f' Of several models, name a parameter as in "{MODEL}__C".'
        elif MODEL in params:
            hint = " To go on with one of several models, give it in a list of one."
        raise ValueError(f"The estimator refused {dict(setting)!r:.200} in start_from: {error}{hint}") from error
    return {name: params.get(name, own.get(name)) for name in alternative if name in params or name in own} | params
