"""Turn values into the JSON that a store holds, and back."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tuner_core.basics.values import as_text
from tuner_core.trials.outcomes import Outcome
from tuner_core.trials.trial import Limit, Trial


def encode_outcome(outcome: Outcome, fit_timeout: float | None) -> str:
    """Return an outcome as it is stored.

    "limit", which is the fit's timeout, and "probes" are there only for the store to judge whether it may reuse the
    cell. `decode_outcome` skips them.
    """
    cell: dict[str, Any] = {"values": outcome.values}
    if outcome.error:
        cell |= {"error": outcome.error, "cause": outcome.cause}
    if outcome.cause == "timeout":
        cell["limit"] = fit_timeout
    if outcome.transient:
        cell["transient"] = True
    if outcome.warnings:
        cell["warnings"] = outcome.warnings
    if outcome.row_losses is not None:
        cell["row_losses"] = outcome.row_losses
    if outcome.probes:
        cell["probes"] = outcome.probes
    return dumps(cell)


def decode_outcome(trial: int, split: int, cell: Mapping[str, Any]) -> Outcome:
    """Return the outcome that a stored cell holds."""
    values = {name: float(value) for name, value in cell["values"].items()}
    warnings = tuple((category, message) for category, message in cell.get("warnings", ()))
    outcome = Outcome(
        trial,
        split,
        values,
        error=cell.get("error"),
        cause=cell.get("cause"),
        warnings=warnings,
        transient=cell.get("transient", False),
    )
    if "row_losses" in cell:
        outcome.row_losses = tuple(map(float, cell["row_losses"]))
    return outcome


def encode_course(trial: Trial) -> str:
    """Return a trial's course as it is stored: where it stood after each round, and the splits that it had."""
    return dumps({"rounds": trial.rounds, "done": trial.splits_by_round})


def decode_limit(stored: Mapping[str, Any]) -> Limit:
    """Return the limit that a stored summary holds."""
    # In the JSON, an infinite bound is a string, and so are the trial numbers that are the keys of `growth`.
    arguments = dict(stored)
    arguments["growth"] = {int(number): float(value) for number, value in stored["growth"].items()}
    arguments["low"] = float(stored["low"])
    arguments["high"] = float(stored["high"])
    return Limit(**arguments)


def dumps(value: Any) -> str:
    """Return any value as strict JSON."""
    return json.dumps(_plain(value), separators=(",", ":"))


def _plain(value: Any) -> Any:
    """Reduce a value to strict JSON. NaN and the infinities become strings, and so does any other object."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Limit):
        return _plain(vars(value))
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.floating):
        return _plain(float(value))
    if isinstance(value, np.generic):
        return _plain(value.item())
    if value is None or isinstance(value, int | str):
        return value
    return as_text(value)
