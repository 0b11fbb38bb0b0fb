"""Find plugins, and turn the names that they provide into objects."""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from importlib import metadata
from typing import Any

import pluggy

from tuner_core.adapters.adapter import using_adapters
from tuner_core.basics.errors import PluginError, blame, unknown
from tuner_core.basics.values import signature_of
from tuner_core.contracts.records import Event
from tuner_core.hooks import calls, specs
from tuner_core.hooks.calls import Hook, Provider

# Each kind of plugin, with the methods that an object of that kind must have.
KINDS = {
    "space": (),
    "plan": ("stages",),
    "sampler": ("propose",),
    "scheduler": ("screen", "finish"),
    "splitter": ("split",),
    "scorer": ("__call__",),
    "backend": ("open",),
    "decomposer": ("parts", "assemble"),
    "shortcut": ("parameters", "fit"),
    "adapter": ("applies", "clone", "prepare_refit"),
    "feature": ("prepare", "finalise", "report"),
}


class Registry:
    """The installed plugins and a search's own.

    Attributes
    ----------
    broken : dict
        Why each plugin that failed to load did so.
    """

    def __init__(self, plugins: Iterable[Any] = ()) -> None:
        self._manager = pluggy.PluginManager("tuner_core")
        self._manager.add_hookspecs(specs)
        self._owners: dict[int, str] = {}
        self._catalogues: dict[str, dict[str, list[Provider]]] = {}
        self.broken: dict[str, str] = {}
        for owner, entry_point in _entry_points(_path_state()):
            try:
                self._register(entry_point.load(), owner)
            except (Exception, SystemExit) as error:
                self.broken[f"{owner} ({entry_point.name} = {entry_point.value})"] = f"{type(error).__name__}: {error}"
        for plugin in plugins:
            owner = getattr(plugin, "__name__", type(plugin).__name__)
            with blame(f"plugin {owner}"):
                self._register(plugin, owner)
        self._observers = self._hooks("tuner_event")

    def _register(self, plugin: Any, owner: str) -> None:
        if self._manager.is_registered(plugin):
            return
        name = f"{owner}:{id(plugin)}"
        try:
            self._manager.register(plugin, name)
            if not self._manager.get_hookcallers(plugin):
                raise ValueError("it has no function marked with @hookimpl")
            self._manager.check_pending()  # otherwise a misspelt hook is silent
            for one in self._manager.hook.tuner_event.get_hookimpls():
                if inspect.isgeneratorfunction(one.function) and not (one.wrapper or one.hookwrapper):
                    raise ValueError("its tuner_event yields, so it would never run: write @hookimpl(wrapper=True)")
        except Exception:
            self._manager.unregister(plugin, name)
            raise
        self._owners[id(plugin)] = owner

    def _hooks(self, name: str) -> list[Hook]:
        """Return a hook's implementations in the order of calling, which pluggy lists backwards."""
        implementations = getattr(self._manager.hook, name).get_hookimpls()
        return [Hook(name, one, self._owners[id(one.plugin)]) for one in reversed(implementations)]

    def catalogue(self, kind: str) -> dict[str, list[Provider]]:
        """Return the providers of each name of a kind. More than one is a clash."""
        if kind not in self._catalogues:
            found = self._catalogues[kind] = {}
            faults: dict[str, BaseException] = {}
            for offer in calls.collect(self._hooks(f"tuner_{kind}s"), faults):
                for name, provider in offer.items():
                    found.setdefault(name, []).append(provider)
            for owner, error in faults.items():
                self.broken[owner] = f"tuner_{kind}s raised {type(error).__name__}: {error}"
        return self._catalogues[kind]

    def provider(self, kind: str, name: str) -> Provider:
        """Return the one provider of a name."""
        providers = self.catalogue(kind).get(name, [])
        if not providers:
            broken = "".join(f" The plugin {owner} failed to load: {why}." for owner, why in self.broken.items())
            raise ValueError(unknown(kind, name, self.catalogue(kind)) + broken)
        if len(providers) > 1:
            owners = " and ".join(sorted(provider.owner for provider in providers))
            raise PluginError(f"The {kind} {name!r} is provided by both {owners}: remove one, or pass an object.")
        return providers[0]

    def make(self, kind: str, spec: Any) -> Any:
        """Return the object for a name, for a mapping of a name and arguments, or for the object itself."""
        made = spec
        if not isinstance(spec, str | Mapping) and not all(hasattr(spec, method) for method in KINDS[kind]):
            made = self._adopted(kind, spec)
        if isinstance(spec, str | Mapping):
            arguments = {"name": spec} if isinstance(spec, str) else dict(spec)
            name = arguments.pop("name", None)
            if not isinstance(name, str):
                raise ValueError(f"The {kind} {spec!r} needs a name: one of {', '.join(sorted(self.catalogue(kind)))}.")
            factory = self.provider(kind, name).factory
            if arguments:
                _check_arguments(f"the {kind} {name!r}", factory, arguments)
            with blame(self.label(kind, spec)):
                made = factory(**arguments)
        if isinstance(made, type):
            raise ValueError(f"The {kind} must be an instance, not a class: write {made.__name__}().")
        for method in KINDS[kind]:
            if not hasattr(made, method):
                raise PluginError(f"The {self.label(kind, spec)} has no {method} method, which a {kind} needs.")
        return made

    def make_all(self, kind: str) -> list[Any]:
        """Return an object for each name of a kind. Those of the plugin that was registered last come first."""
        return [self.make(kind, name) for name in self.catalogue(kind)]

    def using_adapters(self) -> AbstractContextManager[None]:
        """Have all of the adapters answer for the models of this thread."""
        return using_adapters(self.make_all("adapter"))

    def _adopted(self, kind: str, value: Any) -> Any:
        """Return the plugin that takes a foreign object as its argument, such as a cluster's client, or the object."""
        for name, (provider, *_) in self.catalogue(kind).items():
            with blame(f"{kind} {name!r} (from {provider.owner})"):
                if hasattr(provider.factory, "adopts") and provider.factory.adopts(value):
                    return provider.factory(value)
        return value

    def label(self, kind: str, spec: Any) -> str:
        """Return the words by which an error names a plugin."""
        name = spec["name"] if isinstance(spec, Mapping) else spec
        if isinstance(name, str):
            return f"{kind} {name!r} (from {self.provider(kind, name).owner})"
        return f"{kind} {type(spec).__name__}"

    def notify(self, event: Event) -> None:
        """Pass an event to every observer."""
        calls.notify(self._observers, event)


def _check_arguments(what: str, factory: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
    parameters = signature_of(factory).parameters
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
        for name in arguments:
            if name not in parameters:
                raise ValueError(unknown(f"argument of {what}:", name, parameters))


def _path_state() -> tuple[tuple[str, int], ...]:
    return tuple((folder, os.stat(folder).st_mtime_ns) for folder in sys.path if os.path.isdir(folder))


@functools.lru_cache(maxsize=1)
def _entry_points(path_state: object) -> list[tuple[str, metadata.EntryPoint]]:
    """List the entry points. A scan takes longer than a tiny search, so it's repeated only after an install."""
    found = metadata.entry_points(group="tuner_core")
    return sorted(((point.dist.name if point.dist else point.name, point) for point in found), key=lambda x: x[0])
