"""Turn what a user wrote for a parameter into a dimension, and refuse what could be misread."""

import copyreg
import itertools
import math
from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy import stats

from tuner_core.basics.values import is_number
from tuner_core.space.dimensions import Choice, Dimension, Distribution, Int, Real
from tuner_core.space.nested import Nested, holds_ranges, with_changed_items

_OTHER_TUNERS = ("skopt", "optuna", "hyperopt", "ray", "flaml", "ConfigSpace", "sklearn_genetic")
_MOST_STEPS = 100_000
_OUR_RANGES = "Real(low, high), Real(low, high, log=True), Int(low, high) or a list of values"

# SciPy's Normal(mu=5, sigma=2) comes out of a copy or a pickle as the standard normal, as its __new__ is then called
# without arguments. `clone` copies a search's space, so a nested search would silently draw from the wrong range.
copyreg.pickle(stats.Normal, lambda normal: (object.__new__, (stats.Normal,), vars(normal)))


def as_alternatives(spec: Mapping[str, Any]) -> Iterator[dict[str, Dimension]]:
    """Yield the dimensions of a dict of parameters. Each listed value with ranges inside makes another alternative."""
    options = [_dimensions_of(name, values) for name, values in spec.items()]
    for dimensions in itertools.product(*options):
        yield dict(zip(spec, dimensions, strict=True))


def _dimensions_of(name: str, values: Any) -> list[Dimension]:
    # A Choice keeps a SciPy distribution within a value as it is, since a model may take one.
    is_range = _is_dimension if isinstance(values, Choice) else _is_dimension_or_distribution
    with_ranges_read = partial(with_changed_items, is_wanted=is_range, change=partial(as_dimension, name))
    if type(values) is dict and holds_ranges(shape := with_ranges_read(values)):
        return [Nested(shape)]
    listed = values.values if isinstance(values, Choice) else values
    if type(listed) not in (list, tuple):
        return [as_dimension(name, values)]
    listed = [with_ranges_read(value) for value in listed]
    shapes: list[Dimension] = [Nested(value) for value in listed if holds_ranges(value)]
    if not shapes:
        return [as_dimension(name, values)]
    plain = [value for value in listed if not holds_ranges(value)]
    return [as_dimension(name, plain), *shapes] if plain else shapes


def _is_dimension(item: Any) -> bool:
    return isinstance(item, Dimension)


def _is_dimension_or_distribution(item: Any) -> bool:
    return isinstance(item, Dimension) or hasattr(item, "rvs") or hasattr(item, "icdf")


def as_dimension(name: str, values: Any) -> Dimension:
    """Turn what a user wrote for parameter `name` into a checked dimension."""
    dimension = _read(name, values)
    if isinstance(dimension, Real | Int):
        _check_range(name, dimension)
        dimension = dimension.steps if dimension.step else dimension
    if isinstance(dimension, Choice) and not dimension.numeric:
        _check_listed(name, dimension)
    if dimension.size == 0:
        raise ValueError(f"{name!r} has an empty list of values: give at least one, or leave the parameter out.")
    return dimension


def _read(name: str, values: Any) -> Dimension:
    if isinstance(values, Dimension):
        return values
    library = type(values).__module__.partition(".")[0]
    if library in _OTHER_TUNERS and not hasattr(values, "fit"):
        raise ValueError(f"{name!r} has a range from {library}. Write it with tuner_core's own: {_OUR_RANGES}.")
    if hasattr(values, "rvs") or hasattr(values, "icdf"):
        return _from_scipy(name, values)
    if isinstance(values, Iterator):
        raise ValueError(f"{name!r} has an iterator, which can be read only once: put list(...) around it.")
    if isinstance(values, Mapping) and values.keys() & {"low", "min", "real", "int"}:
        raise ValueError(f"{name!r} has a dict. For a range write {_OUR_RANGES}; for one value, [{values!r}].")
    if isinstance(values, Mapping) and any(isinstance(item, list) for item in values.values()):
        raise ValueError(
            f"{name!r} has a dict with a list inside. To choose from that list, put Choice(...) around it; "
            f"for one value, write [{values!r}]."
        )
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__") or hasattr(values, "fit"):
        raise ValueError(f"{name!r} needs a list or a range, not one value: write {name!r}: [{values!r}].")
    if getattr(values, "ndim", 1) != 1:
        raise ValueError(f"{name!r} needs a one-dimensional array. To choose among arrays, put them in a list.")
    if isinstance(values, tuple | list):
        _refuse_prior(name, values)
    return Choice(values)


def _refuse_prior(name: str, values: tuple[Any, ...] | list[Any]) -> None:
    """Refuse scikit-optimize's (low, high, prior), which would be read as three values."""
    if len(values) not in (3, 4) or not all(map(is_number, values[:2])) or not isinstance(values[2], str):
        return
    low, high, prior = values[:3]
    # Some estimators take these words, so in a list they are values.
    doubtful = prior in ("uniform", "log", "linear") and isinstance(values, tuple)
    if doubtful or prior in ("log-uniform", "loguniform", "log_uniform"):
        kind = "Int" if isinstance(low, Integral) and isinstance(high, Integral) else "Real"
        scale = ", log=True" if prior.startswith("log") else ""
        raise ValueError(
            f"{name!r} has {values!r}, which would be read as {len(values)} values. "
            f"For a range write {kind}({low}, {high}{scale}), and for those values Choice({list(values)!r})."
        )


def _from_scipy(name: str, frozen: Any) -> Dimension:
    if hasattr(frozen, "xk") or isinstance(frozen, stats.rv_histogram):  # made from data, so complete as it is
        frozen = frozen()
    classic = hasattr(frozen, "dist") and hasattr(frozen, "ppf")
    modern = all(hasattr(frozen, method) for method in ("icdf", "cdf", "pdf", "support"))
    if isinstance(frozen, type) or not (classic or modern):
        raise ValueError(
            f"{name!r} needs a frozen SciPy distribution, such as loguniform(0.01, 100) or Normal(mu=0, sigma=1), "
            "or a Real."
        )
    low, high = frozen.support()
    if np.ndim(low) or np.ndim(high):
        raise ValueError(f"The distribution of {name!r} has arrays as arguments: give it single numbers.")
    if not low <= high:
        raise ValueError(f"The distribution of {name!r} has no values: check its arguments, and their order.")
    distribution, family = Distribution(frozen), getattr(frozen, "dist", frozen)
    if distribution.discrete and not hasattr(family, "xk") and frozen.median() % 1:
        raise ValueError(f"The distribution of {name!r} is over whole numbers, so its loc must be whole too.")
    if isinstance(family, type(stats.randint)):
        return Int(int(low), int(high))
    if isinstance(family, type(stats.uniform) | stats.Uniform):
        return Real(float(low), float(high))
    if isinstance(family, type(stats.loguniform)) and len(frozen.args) < 3 and "loc" not in frozen.kwds:
        return Real(float(low), float(high), log=True)  # a scale keeps the ratios, but a loc doesn't
    return distribution


def _check_listed(name: str, choice: Choice) -> None:
    if any(isinstance(one, Dimension) for one in choice.values):
        raise ValueError(
            f"{name!r} has a range within a list: make the space a list of dicts, with the range in one. "
            "For a tuple of ranges, put it in a list: [(Int(4, 64), Int(4, 64))]."
        )


def _check_range(name: str, span: Real | Int) -> None:
    ends = (span.low, span.high)
    if not all(is_number(end) and math.isfinite(end) for end in ends):
        fix = "both ends must be finite numbers"
    elif isinstance(span, Int) and not all(isinstance(end, Integral) for end in ends):
        fix = "use whole numbers, or Real"
    elif span.low > span.high:
        fix = "low must be below high, so swap them"
    elif isinstance(span, Real) and span.low == span.high:
        fix = f"low must be below high; for one value write [{span.low!r}]"
    elif span.log and span.low <= 0:
        fix = "a log scale needs a positive low, so raise it above 0 or drop log=True"
    elif span.step is not None and not (is_number(span.step) and 0 < span.step <= span.high - span.low + 1e-12):
        fix = "step must be a positive number, and no wider than the range"
    elif span.step and isinstance(span, Int) and not isinstance(span.step, Integral):
        fix = "use a whole number as step, or Real"
    elif span.step and span.log:
        fix = "steps are even, so drop log=True, or list the values"
    elif span.step and isinstance(span, Real) and span.size > _MOST_STEPS:
        fix = f"it has over {_MOST_STEPS:,} steps, so widen step or drop it"
    elif math.isinf(span.high / span.low if span.log else span.high - span.low):
        fix = "it is wider than a float can hold, so narrow it"
    else:
        return
    raise ValueError(f"{name!r} has the bad range {span!r}: {fix}.")
