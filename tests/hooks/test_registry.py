import pytest

from models import Toy, X, Y
from tuner_core import SearchError, hookimpl, tune
from tuner_core.hooks.registry import Registry


def plugin(name, function, hook="tuner_event", **options):
    return type(name, (), {"any_name": staticmethod(hookimpl(specname=hook, **options)(function))})()


def samplers(name, function, **options):
    return plugin(name, function, "tuner_samplers", **options)


def search(*plugins):
    return tune(Toy(), {"a": [1]}, X, Y, cv=2, test_size=None, backend="serial", plugins=plugins)


def owners(name, *plugins):
    return [provider.owner for provider in Registry(plugins).catalogue("sampler").get(name, [])]


def passes():
    return (yield)


def passes_in_the_old_style():
    yield


def fails():
    raise KeyError("oops")


def fails_first():
    fails()
    yield


def fails_last():
    yield
    fails()


def never_yields():
    return
    yield


def yields_twice():
    yield
    yield


BROKEN = [(fails, {})] + [
    (function, {style: True})
    for function in (fails_first, fails_last, never_yields, yields_twice)
    for style in ("wrapper", "hookwrapper")
]


def test_observers_are_called_in_pluggys_order():
    calls = []

    def observer(name, **options):
        return plugin(name, lambda: calls.append(name), **options)

    def wrapper(name, **options):
        def wrap(event):
            calls.append(name)
            results = yield
            calls.append(f"/{name}")
            return results

        return plugin(name, wrap, **options)

    plugins = [observer("first", tryfirst=True), wrapper("outer", wrapper=True, tryfirst=True), observer("early")]
    search(*plugins, wrapper("old", hookwrapper=True), observer("late"), observer("last", trylast=True))
    assert calls[:8] == ["outer", "old", "first", "late", "early", "last", "/old", "/outer"]


@pytest.mark.parametrize(("function", "options"), BROKEN)
def test_the_observer_at_fault_is_named_and_the_others_hear_the_end(function, options):
    kinds = []
    with pytest.raises(SearchError, match="plugin Guilty failed"):
        search(
            plugin("Listens", lambda event: kinds.append(event.kind)),
            plugin("Inner", passes, wrapper=True),
            plugin("Guilty", function, **options),
            plugin("Outer", passes, wrapper=True),
            plugin("Old", passes_in_the_old_style, hookwrapper=True),
        )
    assert kinds == ["start", "progress", "end"]


def test_a_wrapper_can_catch_an_observers_error():
    def catches():
        with pytest.raises(KeyError):
            yield

    def overrules():
        (yield).force_result([])

    assert search(plugin("Guilty", fails), plugin("New", catches, wrapper=True)).best_params == {"a": 1}
    assert search(plugin("Guilty", fails), plugin("Old", overrules, hookwrapper=True)).best_params == {"a": 1}


def test_an_observer_that_yields_must_say_that_it_wraps():
    with pytest.raises(SearchError, match=r"Forgot.*wrapper=True"):
        search(plugin("Forgot", passes))


def test_only_an_optional_hook_may_be_unknown():
    assert search(plugin("Ahead", fails, "tuner_future", optionalhook=True)).best_params == {"a": 1}
    with pytest.raises(SearchError, match="tuner_future"):
        search(plugin("Ahead", fails, "tuner_future"))


def edited(offers):
    return [{name: one for name, one in offer.items() if name != "sobol"} for offer in offers] + [{"added": dict}]


def edits():
    return edited((yield))


def edits_in_the_old_style():
    outcome = yield
    outcome.force_result(edited(outcome.get_result()))


@pytest.mark.parametrize(("function", "style"), [(edits, "wrapper"), (edits_in_the_old_style, "hookwrapper")])
def test_a_wrapper_filters_and_adds_names(function, style):
    plugins = samplers("Editor", function, **{style: True}), samplers("Plain", lambda: {"mine": dict})
    assert owners("sobol", *plugins) == []
    assert owners("added", *plugins) == ["Editor"]
    assert owners("mine", *plugins) == ["Plain"]


def test_a_clash_names_both_owners_through_a_wrapper():
    plugins = [samplers(name, lambda: {"mine": dict}) for name in ("One", "Two")]
    with pytest.raises(SearchError, match="both One and Two"):
        Registry([*plugins, samplers("Outer", passes, wrapper=True)]).provider("sampler", "mine")


@pytest.mark.parametrize(("function", "options"), [*BROKEN, (passes_in_the_old_style, {"wrapper": True})])
def test_a_broken_catalogue_hook_spares_the_others(function, options):
    plugins = samplers("Plain", lambda: {"mine": dict}), samplers("Guilty", function, **options)
    registry = Registry([*plugins, samplers("Outer", passes, wrapper=True)])
    assert registry.provider("sampler", "mine").owner == "Plain"
    assert list(registry.broken) == ["Guilty"]
