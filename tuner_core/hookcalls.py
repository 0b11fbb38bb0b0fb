"""Call the implementations of a hook, in pluggy's order and with its wrappers.

pluggy's own call can't tell which plugin gave a result or raised an error, and it stops at the first error.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pluggy

from tuner_core.errors import blame
from tuner_core.records import Event


class Provider(NamedTuple):
    """A factory and the plugin that offers it."""

    factory: Callable[..., Any]
    owner: str


Offer = dict[str, Provider]


class Hook:
    """One plugin's implementation of a hook."""

    def __init__(self, implementation: pluggy.HookImpl, owner: str) -> None:
        self._implementation, self.owner = implementation, owner
        self.wraps = implementation.wrapper or implementation.hookwrapper

    def call(self, *arguments: Any) -> Any:
        """Call it with as many of the arguments as it takes."""
        return self._implementation.function(*arguments[: len(self._implementation.argnames)])

    def call_around(self, inner: Callable[[], Any], *arguments: Any) -> Any:
        """Run a wrapper, with `inner` at its `yield`, and return the result as the wrapper leaves it."""
        old_style, generator = self._implementation.hookwrapper, self.call(*arguments)
        try:
            next(generator)
        except StopIteration:
            raise RuntimeError("a wrapper must yield once, but it returned first") from None
        outcome = pluggy.Result.from_call(inner)
        try:
            if old_style:
                generator.send(outcome)
            elif outcome.exception is not None:
                generator.throw(outcome.exception)
            else:
                generator.send(outcome.get_result())
        except StopIteration as stop:
            returned = stop.value
        else:
            raise RuntimeError("a wrapper must yield once, but it yielded twice")
        return outcome.get_result() if old_style else returned


def notify(hooks: Sequence[Hook], event: Event) -> None:
    """Pass an event to every observer, and name the plugin in any error."""
    faults: list[tuple[Exception, str]] = []
    try:
        _notify(iter(hooks), event, faults)
    except Exception as error:
        # An error passes through the wrappers as it is, so the first plugin to raise it is the one at fault.
        with blame(f"plugin {next(owner for fault, owner in faults if fault is error)}"):
            raise


def _notify(waiting: Iterator[Hook], event: Event, faults: list[tuple[Exception, str]]) -> list[Any]:
    results = []
    for hook in waiting:
        try:
            if hook.wraps:
                return hook.call_around(lambda: _notify(waiting, event, faults), event)  # type: ignore[no-any-return]
            if (result := hook.call(event)) is not None:
                results.append(result)
        except Exception as error:
            faults.append((error, hook.owner))
            with suppress(Exception):  # the others still hear of it, as a progress bar must give the terminal back
                _notify(waiting, event, faults)
            raise
    return results


def collect(hooks: Sequence[Hook], faults: dict[str, BaseException]) -> list[Offer]:
    """Return what each plugin offers. One that raises is left out, and its error is put in `faults`."""
    offers = []
    for place, hook in enumerate(hooks):
        try:
            if hook.wraps:
                return _collect_through(hook, hooks[place + 1 :], faults)
            if (offered := hook.call()) is not None:
                offers.append({str(name): Provider(factory, hook.owner) for name, factory in dict(offered).items()})
        except (Exception, SystemExit) as error:
            faults[hook.owner] = error
    return offers


def _collect_through(wrapper: Hook, others: Sequence[Hook], faults: dict[str, BaseException]) -> list[Offer]:
    """Return the offers as a wrapper leaves them. It becomes the owner of what it adds or replaces."""
    given: list[Offer] = []

    def inner() -> list[dict[str, Any]]:
        given.extend(collect(others, faults))
        return [{name: provider.factory for name, provider in offer.items()} for offer in given]

    def provider(name: str, factory: Any) -> Provider:
        for offer in given:
            if name in offer and offer[name].factory is factory:
                return offer.pop(name)
        return Provider(factory, wrapper.owner)

    left = wrapper.call_around(inner)
    if not isinstance(left, list | tuple) or not all(isinstance(one, Mapping) for one in left):
        raise TypeError(f"a wrapper must return a list of dicts, such as it is given, not {left!r:.60}")
    return [{str(name): provider(name, factory) for name, factory in one.items()} for one in left]
