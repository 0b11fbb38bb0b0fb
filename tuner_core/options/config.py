"""Merge a search's options from its arguments, a config and the environment."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from tuner_core.contracts.records import Stage
from tuner_core.options.definitions import DECLARATIONS, Options, is_unset
from tuner_core.options.keywords import check_names
from tuner_core.space.dimensions import Int, Real

_ENVIRONMENT_KEYS = ("backend", "progress")


def resolve(arguments: Mapping[str, Any]) -> Options:
    """Merge the options: an argument beats `config`, which beats TUNER_CONFIG, which beats the default."""
    given = {name: value for name, value in arguments.items() if not is_unset(value)}
    if given.get("space") is None:  # `space` is a required argument, so None is how a call leaves it to the config.
        given.pop("space", None)
    from_config = _from_config(given.pop("config", None))
    merged = from_environment() | from_config | given
    return Options(**merged)


def from_environment() -> dict[str, Any]:
    """Read the file that TUNER_CONFIG names, which may say where a search runs but never changes its answer."""
    path = os.environ.get("TUNER_CONFIG")
    if not path:
        return {}
    config = _read(path, "TUNER_CONFIG file")
    for key in config:
        if key not in _ENVIRONMENT_KEYS:
            raise ValueError(
                f"The TUNER_CONFIG file {path} may set only backend and progress, not {key!r}: "
                "pass that as an argument, or in a file given as config=."
            )
    return config


def _from_config(config: Any) -> dict[str, Any]:
    if config is None:
        return {}
    if isinstance(config, Mapping):
        return _interpret(config, "config")
    if isinstance(config, str | os.PathLike):
        return _read(config, "config file")
    raise ValueError(f"config must be the path of a TOML file or a mapping, not {config!r}.")


def _read(path: str | os.PathLike[str], what: str) -> dict[str, Any]:
    source = f"the {what} {path}"
    try:
        text = Path(path).expanduser().read_text(encoding="utf-8-sig")
        config = tomllib.loads(text)
    except OSError as error:
        raise ValueError(f"Can't read {source}: {error.strerror}.") from error
    except ValueError as error:
        raise ValueError(f"Can't read {source}: {error}. It must be valid TOML, saved as UTF-8.") from error

    for key in config:
        if key in DECLARATIONS and DECLARATIONS[key]["python_only"]:
            raise ValueError(f"{key!r} in {source} holds data or code: pass it as an argument.")
    if isinstance(config.get("time"), list | dict):
        raise ValueError(f"'time' in {source} must be a name or false: pass an array of times as an argument.")
    return _interpret(_from_toml(config), source)


def _from_toml(value: Any, is_in_list: bool = False) -> Any:
    """Supply what TOML lacks: "None" is None, and a list within a list is a tuple."""
    if isinstance(value, dict):
        return {key: _from_toml(item) for key, item in value.items()}
    if isinstance(value, list):
        items = [_from_toml(item, is_in_list=True) for item in value]
        return tuple(items) if is_in_list else items
    return None if value == "None" else value


def _interpret(config: Mapping[str, Any], source: str) -> dict[str, Any]:
    """Check a config's keys, and turn its tables into ranges and stages."""
    check_names(config, DECLARATIONS, f"key in {source}:")
    options = dict(config)
    if isinstance(options.get("space"), list):
        options["space"] = [_as_space(alternative) for alternative in options["space"]]
    elif "space" in options:
        options["space"] = _as_space(options["space"])
    if isinstance(options.get("stages"), list):
        options["stages"] = [_as_stage(stage, source) for stage in options["stages"]]
    return options


def _as_stage(table: Any, source: str) -> Any:
    if not isinstance(table, Mapping):
        return table
    known = [field.name for field in fields(Stage)]
    check_names(table, known, f"key of a stage in {source}:")
    return Stage(**table)


def _as_space(table: Any) -> Any:
    if not isinstance(table, Mapping):
        return table
    space = dict(table)
    for name, values in table.items():
        if isinstance(values, Mapping):
            space[name] = _as_range(name, values)
    return space


def _as_range(name: str, table: Mapping[str, Any]) -> Real | Int:
    kind = "real" if "real" in table else "int"
    ends = table.get(kind)
    log = table.get("log", False)

    has_known_keys = table.keys() <= {kind, "log", "step"}
    has_two_ends = isinstance(ends, list | tuple) and len(ends) == 2
    if not has_known_keys or not has_two_ends or log not in (True, False):
        raise ValueError(
            f"{name!r} in the config's space must be a list, {{real = [low, high]}} or {{int = [low, high]}}, "
            f"with log = true or a step if wanted, not {dict(table)!r}. A step's parameter is written step__parameter."
        )
    low, high = table[kind]
    range_class = Real if kind == "real" else Int
    return range_class(low, high, log, step=table.get("step"))
