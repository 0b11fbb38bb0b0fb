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
    """Yield, for each alternative in a dict of parameters, its dimensions by name.

    A listed value with ranges inside, as in `[(Int(4, 64),), (Int(4, 64), Int(4, 64))]`, is an alternative of its own.
    """
    per_parameter = [_dimensions_of(name, values) for name, values in spec.items()]
    for dimensions in itertools.product(*per_parameter):
        yield dict(zip(spec, dimensions, strict=True))


def _dimensions_of(name: str, values: Any) -> list[Dimension]:
    """Return a dimension for a parameter's plain values, and one for each value that has ranges inside."""
    # A Choice keeps a SciPy distribution within a value as it is, since a model may take one.
    is_range = _is_dimension if isinstance(values, Choice) else _is_dimension_or_distribution

    def with_ranges_read(value: Any) -> Any:
        return with_changed_items(value, is_range, partial(as_dimension, name))

    if type(values) is dict:
        container = with_ranges_read(values)
        if holds_ranges(container):
            return [Nested(container)]

    listed = values.values if isinstance(values, Choice) else values
    if type(listed) not in (list, tuple):
        return [as_dimension(name, values)]

    listed = [with_ranges_read(value) for value in listed]
    nested: list[Dimension] = [Nested(value) for value in listed if holds_ranges(value)]
    if not nested:
        return [as_dimension(name, values)]

    plain = [value for value in listed if not holds_ranges(value)]
    if not plain:
        return nested
    return [as_dimension(name, plain), *nested]


def _is_dimension(item: Any) -> bool:
    return isinstance(item, Dimension)


def _is_dimension_or_distribution(item: Any) -> bool:
    return _is_dimension(item) or _is_distribution(item)


def _is_distribution(item: Any) -> bool:
    """Tell whether an item looks like one of SciPy's classic distributions, or like one of its newer ones."""
    return hasattr(item, "rvs") or hasattr(item, "icdf")


def as_dimension(name: str, values: Any) -> Dimension:
    """Turn what a user wrote for parameter `name` into a checked dimension."""
    dimension = _read(name, values)
    if isinstance(dimension, Real | Int):
        _check_range(name, dimension)
        if dimension.step:
            dimension = dimension.steps
    if isinstance(dimension, Choice) and not dimension.numeric:
        _check_listed(name, dimension)
    if dimension.size == 0:
        raise ValueError(f"{name!r} has an empty list of values: give at least one, or leave the parameter out.")
    return dimension


def _read(name: str, values: Any) -> Dimension:
    if isinstance(values, Dimension):
        return values
    library, _, _ = type(values).__module__.partition(".")
    if library in _OTHER_TUNERS and not hasattr(values, "fit"):
        raise ValueError(f"{name!r} has a range from {library}. Write it with tuner_core's own: {_OUR_RANGES}.")
    if _is_distribution(values):
        return _from_scipy(name, values)

    _refuse_unless_listed(name, values)
    if isinstance(values, tuple | list):
        _refuse_prior(name, values)
    return Choice(values)


def _refuse_unless_listed(name: str, values: Any) -> None:
    """Refuse all that isn't a flat collection of values, and say how to write it."""
    if isinstance(values, Iterator):
        raise ValueError(f"{name!r} has an iterator, which can be read only once: put list(...) around it.")

    if isinstance(values, Mapping):
        if values.keys() & {"low", "min", "real", "int"}:
            raise ValueError(f"{name!r} has a dict. For a range write {_OUR_RANGES}; for one value, [{values!r}].")
        if any(isinstance(item, list) for item in values.values()):
            raise ValueError(
                f"{name!r} has a dict with a list inside. To choose from that list, put Choice(...) around it; "
                f"for one value, write [{values!r}]."
            )

    # A text has a length too, and so has a pipeline.
    is_collection = hasattr(values, "__len__") and not isinstance(values, str | bytes | Mapping)
    if not is_collection or hasattr(values, "fit"):
        raise ValueError(f"{name!r} needs a list or a range, not one value: write {name!r}: [{values!r}].")
    if getattr(values, "ndim", 1) != 1:
        raise ValueError(f"{name!r} needs a one-dimensional array. To choose among arrays, put them in a list.")


def _refuse_prior(name: str, values: tuple[Any, ...] | list[Any]) -> None:
    """Refuse scikit-optimize's (low, high, prior), which would be read as three values."""
    if len(values) not in (3, 4):
        return
    low, high, prior = values[:3]
    if not (is_number(low) and is_number(high) and isinstance(prior, str)):
        return

    is_surely_prior = prior in ("log-uniform", "loguniform", "log_uniform")
    # Some estimators take these words, so in a list they are values.
    is_likely_prior = prior in ("uniform", "log", "linear") and isinstance(values, tuple)
    if not (is_surely_prior or is_likely_prior):
        return

    kind = "Int" if isinstance(low, Integral) and isinstance(high, Integral) else "Real"
    scale = ", log=True" if prior.startswith("log") else ""
    raise ValueError(
        f"{name!r} has {values!r}, which would be read as {len(values)} values. "
        f"For a range write {kind}({low}, {high}{scale}), and for those values Choice({list(values)!r})."
    )


def _from_scipy(name: str, frozen: Any) -> Dimension:
    """Return an Int or a Real if one is the same as a SciPy distribution, and else a Distribution."""
    # `xk` holds the values of a distribution that was made by `rv_discrete(values=...)`.
    is_made_from_data = hasattr(frozen, "xk") or isinstance(frozen, stats.rv_histogram)
    if is_made_from_data:  # It needs no arguments, so the user needn't have frozen it.
        frozen = frozen()
    low, high = _checked_support(name, frozen)

    distribution = Distribution(frozen)
    family = getattr(frozen, "dist", frozen)
    is_over_whole_numbers = distribution.discrete and not hasattr(family, "xk")
    if is_over_whole_numbers and frozen.median() % 1:
        raise ValueError(f"The distribution of {name!r} is over whole numbers, so its loc must be whole too.")

    if isinstance(family, type(stats.randint)):
        return Int(int(low), int(high))
    if isinstance(family, type(stats.uniform) | stats.Uniform):
        return Real(float(low), float(high))
    if isinstance(family, type(stats.loguniform)):
        has_loc = len(frozen.args) >= 3 or "loc" in frozen.kwds
        if not has_loc:  # A scale keeps the ratios, but a loc doesn't.
            return Real(float(low), float(high), log=True)
    return distribution


def _checked_support(name: str, frozen: Any) -> tuple[Any, Any]:
    """Return the lowest and the highest value of a distribution, and refuse one that can't be drawn from."""
    is_classic = hasattr(frozen, "dist") and hasattr(frozen, "ppf")
    is_modern = all(hasattr(frozen, method) for method in ("icdf", "cdf", "pdf", "support"))
    if isinstance(frozen, type) or not (is_classic or is_modern):
        raise ValueError(
            f"{name!r} needs a frozen SciPy distribution, such as loguniform(0.01, 100) or Normal(mu=0, sigma=1), "
            "or a Real."
        )

    low, high = frozen.support()
    if np.ndim(low) or np.ndim(high):
        raise ValueError(f"The distribution of {name!r} has arrays as arguments: give it single numbers.")
    if not low <= high:  # With bad arguments, SciPy gives NaN for both.
        raise ValueError(f"The distribution of {name!r} has no values: check its arguments, and their order.")
    return low, high


def _check_listed(name: str, choice: Choice) -> None:
    if any(isinstance(value, Dimension) for value in choice.values):
        raise ValueError(
            f"{name!r} has a range within a list: make the space a list of dicts, with the range in one. "
            "For a tuple of ranges, put it in a list: [(Int(4, 64), Int(4, 64))]."
        )


def _check_range(name: str, span: Real | Int) -> None:
    for find_fix in (_fix_for_ends, _fix_for_step, _fix_for_width):
        fix = find_fix(span)
        if fix:
            raise ValueError(f"{name!r} has the bad range {span!r}: {fix}.")


def _fix_for_ends(span: Real | Int) -> str | None:
    """Say how to mend the ends of a range, or return None if they are sound."""
    ends = (span.low, span.high)
    if not all(is_number(end) and math.isfinite(end) for end in ends):
        return "both ends must be finite numbers"
    if isinstance(span, Int) and not all(isinstance(end, Integral) for end in ends):
        return "use whole numbers, or Real"
    if span.low > span.high:
        return "low must be below high, so swap them"
    if isinstance(span, Real) and span.low == span.high:
        return f"low must be below high; for one value write [{span.low!r}]"
    if span.log and span.low <= 0:
        return "a log scale needs a positive low, so raise it above 0 or drop log=True"
    return None


def _fix_for_step(span: Real | Int) -> str | None:
    if span.step is None:
        return None
    widest_step = span.high - span.low + 1e-12  # The margin allows for rounding: 0.3 - 0.1 is less than 0.2.
    if not (is_number(span.step) and 0 < span.step <= widest_step):
        return "step must be a positive number, and no wider than the range"
    if isinstance(span, Int) and not isinstance(span.step, Integral):
        return "use a whole number as step, or Real"
    if span.log:
        return "steps are even, so drop log=True, or list the values"
    if isinstance(span, Real) and span.size > _MOST_STEPS:
        return f"it has over {_MOST_STEPS:,} steps, so widen step or drop it"
    return None


def _fix_for_width(span: Real | Int) -> str | None:
    width = span.high / span.low if span.log else span.high - span.low
    if math.isinf(width):
        return "it is wider than a float can hold, so narrow it"
    return None
