"""`tune`, `SearchCV` and the config take the same options, and editors can see them."""

import inspect
import re
from dataclasses import fields

from tuner_core import SearchCV, tune
from tuner_core.config import UNSET, Options

OPTIONS = {field.name: field.default for field in fields(Options) if field.name != "space"}
ONLY_TUNE = {"test_size", "test", "groups", "sample_weight", "fit_params"}


def keywords(function):
    parameters = inspect.signature(function).parameters.values()
    assert all(one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY) for one in parameters)
    return {one.name: (one.annotation, one.default) for one in parameters if one.kind is one.KEYWORD_ONLY}


def test_tune_names_every_option_and_leaves_it_to_the_config():
    defaults = {name: default for name, (_, default) in keywords(tune).items()}
    assert defaults == dict.fromkeys(OPTIONS, UNSET) | {"config": None}


def test_search_cv_has_the_same_keywords_with_the_same_types():
    assert keywords(SearchCV) == {name: one for name, one in keywords(tune).items() if name not in ONLY_TUNE}


def test_the_docstring_gives_each_default():
    shown = dict(re.findall(r"^(\w+) : .*default=(.*)$", inspect.getdoc(tune), re.MULTILINE))
    assert shown == {name: repr(default).replace("'", '"') for name, default in OPTIONS.items()} | {"config": "None"}
