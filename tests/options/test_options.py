"""`tune`, `SearchCV` and the config take the same options, and editors can see them."""

import inspect
import re

import dask

from tuner_core import SearchCV, tune
from tuner_core.options.definitions import DECLARATIONS

DEFAULTS = {name: declaration["default"] for name, declaration in DECLARATIONS.items() if name != "space"}
ONLY_TUNE = {"test_size", "test", "groups", "sample_weight", "fit_params"}


def keywords(function):
    parameters = inspect.signature(function).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}


def test_tune_names_every_option_and_leaves_it_to_the_config():
    assert list(inspect.signature(tune).parameters)[:4] == ["estimator", "space", "X", "y"]
    assert keywords(tune) == dict.fromkeys(DEFAULTS, "unset") | {"config": None}


def test_search_cv_has_those_that_need_no_rows():
    assert list(inspect.signature(SearchCV).parameters)[:2] == ["estimator", "space"]
    assert keywords(SearchCV).keys() == keywords(tune).keys() - ONLY_TUNE


def test_the_docstring_gives_each_default():
    shown = dict(re.findall(r"^(\w+) : .*default=(.*)$", inspect.getdoc(tune), re.MULTILINE))
    assert shown == {name: repr(default).replace("'", '"') for name, default in DEFAULTS.items()} | {"config": "None"}


def test_dask_hands_a_search_over_whole():
    search = SearchCV(None, {}, n_trials=3)
    (returned,) = dask.compute({"search": search, "number": dask.delayed(1)}, scheduler="synchronous")
    assert returned["search"] is search
