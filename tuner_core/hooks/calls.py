"""Call the implementations of a hook one at a time, in pluggy's order.

One call for all couldn't tell which plugin gave a result or raised an error, and would stop at the first error.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

import pluggy

from tuner_core.basics.errors import blame
from tuner_core.contracts.records import Event


class Provider(NamedTuple):
    """A factory and the plugin that offers it."""

    factory: Callable[..., Any]
    owner: str


Offer = dict[str, Provider]


class Hook:
    """One plugin's implementation of a hook."""

    def __init__(self, name: str, implementation: pluggy.HookImpl, owner: str) -> None:
        self._name = name
        self._implementation = implementation
        self.owner = owner
        self.wraps = implementation.wrapper or implementation.hookwrapper

    def call(self, *arguments: Any) -> Any:
        """Call it with as many of the arguments as it takes."""
        return self._implementation.function(*arguments[: len(self._implementation.argnames)])

    def call_around(self, inner: Sequence[Callable[[], Any]], **arguments: Any) -> Any:
        """Have pluggy run a wrapper around some calls, and return their results as the wrapper leaves them."""
        manager = pluggy.PluginManager("tuner_core")
        manager.register(SimpleNamespace(**{self._name: self._implementation.function}), self.owner)
        return getattr(manager.hook, self._name).call_extra(inner[::-1], arguments)  # it calls the last one first


def notify(hooks: Sequence[Hook], event: Event) -> None:
    """Pass an event to every observer, and name the plugin in any error."""
    faults: list[tuple[Exception, str]] = []
    try:
        _notify(iter(hooks), event, faults)
    except Exception as error:
        # An error passes through the wrappers as it is, so the first plugin to raise it is the one at fault.
        with blame(f"plugin {next(owner for fault, owner in faults if fault is error)}"):
            raise


def _notify(waiting: Iterator[Hook], event: Event, faults: list[tuple[Exception, str]]) -> None:
    for hook in waiting:
        try:
            if hook.wraps:
                hook.call_around([lambda: _notify(waiting, event, faults)], event=event)
            else:
                hook.call(event)
        except Exception as error:
            faults.append((error, hook.owner))
            with suppress(Exception):  # the others still hear of it, as a progress bar must give the terminal back
                _notify(waiting, event, faults)
            raise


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
    given = collect(others, faults)
    factories = [{name: provider.factory for name, provider in offer.items()} for offer in given]

    def provider(name: str, factory: Any) -> Provider:
        for offer in given:
            if name in offer and offer[name].factory is factory:
                return offer.pop(name)
        return Provider(factory, wrapper.owner)

    left = wrapper.call_around([lambda offer=offer: offer for offer in factories])
    if not isinstance(left, list | tuple) or not all(isinstance(one, Mapping) for one in left):
        raise TypeError(f"a wrapper must return a list of dicts, such as it is given, not {left!r:.60}")
    return [{str(name): provider(name, factory) for name, factory in one.items()} for one in left]
