"""Keep probes in a store, and tell by them whether its scores still hold.

Each probe is stored with its *reading*: a few figures that sum up its predictions and scores. If a later search gets
other figures from the same fit, something that the scores depend on has changed.
"""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from tuner_core.probes.probe import ProbeFit, Reading
from tuner_core.store.identity import Identity
from tuner_core.worker.driver_readings import DriverReadings


def to_row(fit: ProbeFit, reading: Reading, identity: Identity) -> tuple[str, str]:
    """Return a probe's fit and its reading as they are stored."""
    params = {name: _to_stored(value, identity) for name, value in fit.params.items()}
    # These keys are part of the store's format, so they don't follow the names of the fields.
    stored = {"params": params, "smaller": fit.reduced_params, "cell": fit.cell, "rehearsal": fit.warm_up_fraction}
    return json.dumps(stored), json.dumps(reading._asdict())


def to_fit(text: str, identity: Identity) -> ProbeFit | None:
    """Return a stored probe's fit, or None if it holds an object that this search lacks."""
    stored = json.loads(text)
    params = {}
    for name, value in stored["params"].items():
        if "float" in value:
            params[name] = float(value["float"])
        elif "literal" in value:
            params[name] = ast.literal_eval(value["literal"])
        elif value["object"] in identity.objects:
            params[name] = identity.objects[value["object"]]
        else:
            return None
    cell = tuple(stored["cell"]) if stored["cell"] else None
    return ProbeFit(params, reduced_params=stored["smaller"], cell=cell, warm_up_fraction=stored.get("rehearsal", 1.0))


def still_holds(fit: ProbeFit, reading_text: str, reference: DriverReadings) -> bool:
    """Tell whether a fit gives its stored reading again. `reference` runs the fit in this process."""
    stored = Reading(**json.loads(reading_text))
    fresh = reference.reading(fit)
    missing_figures = stored.figures.keys() - fresh.figures.keys()
    if missing_figures:  # The fit now fails before it gets as far as it did.
        return False
    return not reference.difference(fit, stored)


def _to_stored(value: Any, identity: Identity) -> Mapping[str, str]:
    """Return a parameter's value as it is stored: a text, under a key that says how to read it.

    A plain value is written out, so a later search can read it even if its space lacks that value. Any other object is
    stored by its name alone, and a later search must have an object of that name.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) is float:  # Infinity has no literal.
        return {"float": repr(value)}
    if type(value) in (bool, int, str, type(None), tuple, list, dict):
        with suppress(ValueError, SyntaxError):  # A container may hold something that has no literal.
            ast.literal_eval(repr(value))
            return {"literal": repr(value)}
    return {"object": identity.name_of(value)}
