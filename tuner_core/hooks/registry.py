"""Find plugins, and turn the names that they provide into objects."""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from importlib import metadata
from operator import itemgetter
from typing import Any

import pluggy

from tuner_core.adapters.adapter import using_adapters
from tuner_core.basics.errors import PluginError, blame, unknown_name_message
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
    """The installed plugins, and those that one search was given in `plugins=`.

    A plugin is chosen by a spec: a name such as "halving", a mapping such as `{"name": "halving", "factor": 2}`, or a
    ready-made object. An installed plugin that fails to load is only noted, so that the others still work.

    Attributes
    ----------
    broken : dict
        For each plugin that failed to load, the reason.
    """

    def __init__(self, plugins: Iterable[Any] = ()) -> None:
        self._manager = pluggy.PluginManager("tuner_core")
        self._manager.add_hookspecs(specs)
        self._owners: dict[int, str] = {}  # Each plugin's name, by the `id` of its module or object.
        self._catalogues: dict[str, dict[str, list[Provider]]] = {}
        self.broken: dict[str, str] = {}

        for owner, entry_point in _entry_points(_path_state()):
            try:
                self._register(entry_point.load(), owner)
            except (Exception, SystemExit) as error:  # An import may raise anything, or exit.
                description = f"{owner} ({entry_point.name} = {entry_point.value})"
                self.broken[description] = f"{type(error).__name__}: {error}"
        for plugin in plugins:
            owner = getattr(plugin, "__name__", type(plugin).__name__)
            with blame(f"plugin {owner}"):
                self._register(plugin, owner)
        self._observers = self._hooks("tuner_event")

    def _register(self, plugin: Any, owner: str) -> None:
        if self._manager.is_registered(plugin):
            return
        unique_name = f"{owner}:{id(plugin)}"
        try:
            self._manager.register(plugin, unique_name)
            self._check_hooks(plugin)
        except Exception:
            self._manager.unregister(plugin, unique_name)
            raise
        self._owners[id(plugin)] = owner

    def _check_hooks(self, plugin: Any) -> None:
        """Refuse a newly registered plugin whose functions would silently never run."""
        if not self._manager.get_hookcallers(plugin):
            raise ValueError("it has no function marked with @hookimpl")
        self._manager.check_pending()  # This raises for a misspelt hook.
        for observer in self._manager.hook.tuner_event.get_hookimpls():
            if inspect.isgeneratorfunction(observer.function) and not calls.is_wrapper(observer):
                raise ValueError("its tuner_event yields, so it would never run: write @hookimpl(wrapper=True)")

    def _hooks(self, name: str) -> list[Hook]:
        """Return a hook's implementations in the order of calling, which pluggy lists backwards."""
        hooks = []
        for implementation in reversed(getattr(self._manager.hook, name).get_hookimpls()):
            owner = self._owners[id(implementation.plugin)]
            hooks.append(Hook(name, implementation, owner))
        return hooks

    def catalogue(self, kind: str) -> dict[str, list[Provider]]:
        """Return, for a kind of plugin such as "sampler", the providers of each name. More than one is a clash.

        A plugin whose hook raises is left out, and noted in `broken`.
        """
        if kind in self._catalogues:
            return self._catalogues[kind]
        catalogue: dict[str, list[Provider]] = {}
        self._catalogues[kind] = catalogue

        hook_name = f"tuner_{kind}s"
        errors: dict[str, BaseException] = {}  # `collect` fills this, by each plugin's name.
        for offer in calls.collect(self._hooks(hook_name), errors):
            for name, provider in offer.items():
                catalogue.setdefault(name, []).append(provider)
        for owner, error in errors.items():
            self.broken[owner] = f"{hook_name} raised {type(error).__name__}: {error}"
        return catalogue

    def provider(self, kind: str, name: str) -> Provider:
        """Return the one provider of a name. Raise an error if there is none, or there are several."""
        catalogue = self.catalogue(kind)
        providers = catalogue.get(name, [])
        if not providers:
            message = unknown_name_message(kind, name, catalogue)
            for owner, reason in self.broken.items():
                message += f" The plugin {owner} failed to load: {reason}."
            raise ValueError(message)
        if len(providers) > 1:
            owners = " and ".join(sorted(provider.owner for provider in providers))
            raise PluginError(f"The {kind} {name!r} is provided by both {owners}: remove one, or pass an object.")
        return providers[0]

    def make(self, kind: str, spec: Any) -> Any:
        """Return the object for a name, for a mapping of a name and arguments, or for the object itself."""
        if isinstance(spec, str | Mapping):
            instance = self._make_by_name(kind, spec)
        elif all(hasattr(spec, method) for method in KINDS[kind]):
            instance = spec
        else:
            instance = self._wrap_foreign_object(kind, spec)

        if isinstance(instance, type):
            raise ValueError(f"The {kind} must be an instance, not a class: write {instance.__name__}().")
        for method in KINDS[kind]:
            if not hasattr(instance, method):
                raise PluginError(f"The {self.label(kind, spec)} has no {method} method, which a {kind} needs.")
        return instance

    def _make_by_name(self, kind: str, spec: str | Mapping[str, Any]) -> Any:
        arguments: dict[str, Any] = {"name": spec} if isinstance(spec, str) else dict(spec)
        name = arguments.pop("name", None)
        if not isinstance(name, str):
            known_names = ", ".join(sorted(self.catalogue(kind)))
            raise ValueError(f"The {kind} {spec!r} needs a name: one of {known_names}.")

        factory = self.provider(kind, name).factory
        if arguments:
            _check_arguments(f"the {kind} {name!r}", factory, arguments)
        with blame(self.label(kind, spec)):
            return factory(**arguments)

    def _wrap_foreign_object(self, kind: str, value: Any) -> Any:
        """Return a plugin made from another library's object, such as a backend from a cluster's client.

        A factory says with `adopts(value)` that it takes such an object. If none does, the object is returned as it is.
        """
        for name, providers in self.catalogue(kind).items():
            factory, owner = providers[0]
            with blame(f"{kind} {name!r} (from {owner})"):
                if hasattr(factory, "adopts") and factory.adopts(value):
                    return factory(value)
        return value

    def make_all(self, kind: str) -> list[Any]:
        """Return an object for each name of a kind. Those of the plugin that was registered last come first."""
        return [self.make(kind, name) for name in self.catalogue(kind)]

    def using_adapters(self) -> AbstractContextManager[None]:
        """Return a context within which this thread uses all of the plugins' model adapters."""
        return using_adapters(self.make_all("adapter"))

    def label(self, kind: str, spec: Any) -> str:
        """Return the words by which an error names a plugin, such as "sampler 'halton' (from tuner-halton)"."""
        name = spec["name"] if isinstance(spec, Mapping) else spec
        if not isinstance(name, str):
            return f"{kind} {type(spec).__name__}"
        owner = self.provider(kind, name).owner
        return f"{kind} {name!r} (from {owner})"

    def notify(self, event: Event) -> None:
        """Pass an event to every observer."""
        calls.notify(self._observers, event)


def _check_arguments(label: str, factory: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
    """Refuse an argument that a factory doesn't take, with a hint at those that it does."""
    parameters = signature_of(factory).parameters
    takes_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    if takes_any_keyword:
        return
    for name in arguments:
        if name not in parameters:
            raise ValueError(unknown_name_message(f"argument of {label}:", name, parameters))


def _path_state() -> tuple[tuple[str, int], ...]:
    """Return each folder of `sys.path` with the time of its last change. Installing a package changes that time."""
    folders = filter(os.path.isdir, sys.path)
    return tuple((folder, os.stat(folder).st_mtime_ns) for folder in folders)


@functools.lru_cache(maxsize=1)
def _entry_points(path_state: object) -> list[tuple[str, metadata.EntryPoint]]:
    """Return a pair of a distribution's name and its entry point for each installed plugin, sorted by name.

    The scan takes longer than a tiny search, so it is cached. `path_state` is only the cache's key: after an install it
    differs, and the scan is repeated.
    """
    entry_points = []
    for entry_point in metadata.entry_points(group="tuner_core"):
        owner = entry_point.dist.name if entry_point.dist else entry_point.name
        entry_points.append((owner, entry_point))
    return sorted(entry_points, key=itemgetter(0))
