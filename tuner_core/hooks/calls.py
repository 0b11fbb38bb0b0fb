"""Call the implementations of a hook one at a time, in pluggy's order.

pluggy would call them all at once. That couldn't tell which plugin gave a result or raised an error, and would stop at
the first error. A wrapper, which is an implementation that yields to those after it, is still run by pluggy.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import pluggy

from tuner_core.basics.errors import blame
from tuner_core.contracts.records import Event

logger = logging.getLogger("tuner_core")


class Provider(NamedTuple):
    """A factory, and the name of the plugin that offers it."""

    factory: Callable[..., Any]
    owner: str


# What one plugin offers through one hook, by name.
Offer = dict[str, Provider]


class Hook:
    """One plugin's implementation of a hook.

    Attributes
    ----------
    owner : str
        The name of the plugin.
    is_wrapper : bool
        Whether it must be run with `call_around`, and not with `call`.
    """

    def __init__(self, name: str, implementation: pluggy.HookImpl, owner: str) -> None:
        self._name = name
        self._implementation = implementation
        self.owner = owner
        self.is_wrapper = is_wrapper(implementation)

    def call(self, *arguments: Any) -> Any:
        """Call the implementation with as many of the arguments as it takes."""
        n_arguments = len(self._implementation.argnames)
        return self._implementation.function(*arguments[:n_arguments])

    def call_around(self, inner_calls: Sequence[Callable[[], Any]], **arguments: Any) -> Any:
        """Have pluggy run this wrapper around some calls, and return their results as the wrapper leaves them."""
        plugin = SimpleNamespace(**{self._name: self._implementation.function})
        manager = pluggy.PluginManager("tuner_core")
        manager.register(plugin, self.owner)
        caller = getattr(manager.hook, self._name)
        return caller.call_extra(inner_calls[::-1], arguments)  # pluggy calls the last one first.


def is_wrapper(implementation: pluggy.HookImpl) -> bool:
    """Tell whether an implementation is a wrapper, in pluggy's new style or in its old one."""
    return implementation.wrapper or implementation.hookwrapper


def notify(hooks: Sequence[Hook], event: Event) -> None:
    """Pass an event to every observer, and name the plugin in any error."""
    errors_and_owners: list[tuple[Exception, str]] = []
    try:
        _notify_remaining(iter(hooks), event, errors_and_owners)
    except Exception as error:
        # An error passes through the wrappers as it is, so the first plugin to raise it is the one at fault.
        owners = [owner for raised, owner in errors_and_owners if raised is error]
        with blame(f"plugin {owners[0]}"):
            raise


def _notify_remaining(remaining: Iterator[Hook], event: Event, errors_and_owners: list[tuple[Exception, str]]) -> None:
    """Pass an event to the observers that are left in `remaining`, and note each error with its plugin.

    The nested calls share that iterator, so each observer is called once, whether within a wrapper or after an error.
    """

    def notify_others() -> None:
        _notify_remaining(remaining, event, errors_and_owners)

    for hook in remaining:
        try:
            if hook.is_wrapper:
                hook.call_around([notify_others], event=event)
            else:
                hook.call(event)
        except Exception as error:
            errors_and_owners.append((error, hook.owner))
            # The others still get the event, because a progress bar must give the terminal back.
            try:
                notify_others()
            except Exception:  # A plugin may raise anything, and the first error is the one to report.
                logger.debug("A further observer failed on the same event.", exc_info=True)
            raise


def collect(hooks: Sequence[Hook], errors: dict[str, BaseException]) -> list[Offer]:
    """Return what each plugin offers. One that raises is left out, and its error is put in `errors` by its name."""
    offers = []
    for index, hook in enumerate(hooks):
        try:
            if hook.is_wrapper:
                # pluggy puts the wrappers first, so no offer has been collected yet.
                return _collect_through(hook, hooks[index + 1 :], errors)
            factories = hook.call()
            if factories is not None:
                offers.append(_as_offer(dict(factories), hook.owner))
        except (Exception, SystemExit) as error:  # A broken plugin must leave the others working.
            errors[hook.owner] = error
    return offers


def _as_offer(factories: Mapping[Any, Any], owner: str) -> Offer:
    return {str(name): Provider(factory, owner) for name, factory in factories.items()}


def _collect_through(wrapper: Hook, inner_hooks: Sequence[Hook], errors: dict[str, BaseException]) -> list[Offer]:
    """Return the offers as a wrapper leaves them. It becomes the owner of what it adds or replaces."""
    inner_offers = collect(inner_hooks, errors)
    returned = wrapper.call_around([_as_inner_call(offer) for offer in inner_offers])
    if not _is_list_of_dicts(returned):
        raise TypeError(f"a wrapper must return a list of dicts, such as it is given, not {returned!r:.60}")

    offers = []
    for factories in returned:
        offer = {}
        for name, factory in factories.items():
            provider = _pop_provider(inner_offers, name, factory)
            if provider is None:
                provider = Provider(factory, wrapper.owner)
            offer[str(name)] = provider
        offers.append(offer)
    return offers


def _is_list_of_dicts(value: Any) -> bool:
    if not isinstance(value, list | tuple):
        return False
    return all(isinstance(item, Mapping) for item in value)


def _as_inner_call(offer: Offer) -> Callable[[], Any]:
    """Return a call that gives a wrapper an offer as its plugin returned it: factories by name, without owners."""
    factories = {name: provider.factory for name, provider in offer.items()}
    return lambda: factories


def _pop_provider(offers: Sequence[Offer], name: str, factory: Any) -> Provider | None:
    """Remove and return the first provider of this very factory under this name, if there is one."""
    for offer in offers:
        if name in offer and offer[name].factory is factory:
            return offer.pop(name)
    return None
