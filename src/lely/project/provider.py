"""A step class behind its hooks. Every call of a step goes through here."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import pluggy

from lely import hookimpl, hookspecs
from lely.errors import ContractError, did_you_mean
from lely.model import Output, formatted_a_secret
from lely.project import options  # noqa: F401  (it gives Secret and Linked their shapes)
from lely.project.extension_guard import guard, guarded_call
from lely.project.plugin_errors import as_error
from lely.project.registry import file_of
from lely.step import declared
from lely.toolkit.documents import ListOf, MapOf, OneOf, Record, Shape, shape_of

T = TypeVar("T")

_HOOKS = [name for name in vars(hookspecs) if name.startswith("lely_")]
_REVIEW = "lely_review"


class Provider:
    """One class and the project's extensions, in a plugin manager of their own.

    On a shared manager a hook that returns None would go on to the next step's class.
    """

    def __init__(
        self, cls: Any, extensions: Sequence[object] = (), make: Callable[[], Any] | None = None
    ) -> None:
        if not isinstance(cls, type):
            raise ContractError(f"a step is a class, and this is a {type(cls).__name__}")
        self.cls, self._make = cls, make or cls
        self._files = [file for owner in (cls, *extensions) if (file := file_of(owner))]
        self._manager = _manager()
        self._guarded(self._register_class)
        self._own = {name for name in _HOOKS if self.hook(name).get_hookimpls()}
        self._extended = bool(extensions)
        if extensions:
            self._manager.register(guard(self._own - {_REVIEW}))
        for extension in reversed(extensions):  # the last one registered is the outermost
            self._manager.register(extension)
        self._require_members()
        self.options = self._guarded(lambda: _options_shape(self.call("lely_option_schema")))

    def has(self, hook: str) -> bool:
        return hook in self._own

    def flag(self, flag: str, default: Any = False) -> Any:
        """A class attribute, such as `serial` or `plan_only`."""
        return getattr(self.cls, flag, default)

    def outputs(self, written: Mapping[str, Any]) -> tuple[Output, ...]:
        found = self._guarded(lambda: tuple(self.call("lely_outputs", written=written) or ()))
        if not all(isinstance(output, Output) for output in found):
            raise ContractError(f"the outputs of {self.cls.__name__} must be Output objects")
        return found

    def programs(self, written: Mapping[str, Any]) -> tuple[str, ...]:
        return self._guarded(
            lambda: tuple(map(str, self.call("lely_programs", written=written) or ()))
        )

    def call(self, hook: str, **arguments: Any) -> Any:
        """Call a hook. Whatever goes wrong in it comes out as a `LelyError`."""
        if hook == _REVIEW:  # flattened here, since a generator's body may fail too
            return self._guarded(
                lambda: [x for found in self.hook(hook)(**arguments) for x in found]
            )
        if self._extended and self.has(hook):
            return self._guarded(lambda: guarded_call(self.hook(hook), arguments))
        return self._guarded(lambda: self.hook(hook)(**arguments)) if self.has(hook) else None

    @property
    def reviewed(self) -> bool:
        return bool(self.hook(_REVIEW).get_hookimpls())

    def hook(self, name: str) -> pluggy.HookCaller:
        hook: pluggy.HookCaller = getattr(self._manager.hook, name)
        return hook

    def _guarded(self, work: Callable[[], T]) -> T:
        formatted_a_secret.set(False)
        try:
            return work()
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # also `sys.exit`, a cancelled task, a panic in Rust
            fault = as_error(error, self._files)
            if fault is error or (isinstance(error, ContractError) and error.place):
                raise
            raise fault from error

    def _register_class(self) -> None:
        if any(hasattr(getattr(self.cls, name, None), "lely_impl") for name in dir(self.cls)):
            _register(self._manager, self._make())
        unfilled = [name for name in _HOOKS if not self.hook(name).get_hookimpls()]
        self._manager.register(_adapter(self.cls, self._make, unfilled))

    def _require_members(self) -> None:
        needed = {"lely_option_schema": "Options", "lely_plan": "plan"}
        if not self.flag("plan_only"):
            needed["lely_apply"] = "apply"
        if self.has("lely_destroy") or self.has("lely_plan_destroy"):
            needed |= {"lely_plan_destroy": "plan_destroy", "lely_destroy": "destroy"}
        if missing := [member for hook, member in needed.items() if not self.has(hook)]:
            raise ContractError(f"{self.cls.__name__} has no {' and no '.join(missing)}")


def checked_extension(found: Any) -> object:
    """An extension's instance, which may only wrap hooks and review plans."""
    try:
        extension = found() if isinstance(found, type) else found
    except Exception as error:
        raise as_error(error, filter(None, [file_of(found)])) from error
    manager = _manager()
    _register(manager, extension)
    hooks = manager.get_hookcallers(extension)
    if not hooks:
        raise ContractError("it has no hooks", suggestion="Mark its methods with @lely.hookimpl.")
    for hook in hooks:
        for made in hook.get_hookimpls():
            if hook.name != _REVIEW and not made.wrapper:
                raise ContractError(f"its {hook.name} must be marked @hookimpl(wrapper=True)")
            if hook.name == _REVIEW and (made.wrapper or made.hookwrapper):
                raise ContractError("lely_review cannot be wrapped: that could hide a finding")
            if made.tryfirst or made.trylast:
                raise ContractError("the order of `extensions:` decides, not tryfirst or trylast")
    return extension


def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("lely")
    manager.add_hookspecs(hookspecs)
    return manager


def _register(manager: pluggy.PluginManager, plugin: object) -> None:
    try:
        manager.register(plugin)
    except pluggy.PluginValidationError as error:
        raise ContractError(" ".join(str(error).splitlines()[1:])) from None
    for hook in manager.get_hookcallers(plugin) or ():
        if hook.name not in _HOOKS:
            raise ContractError(
                f"there is no hook {hook.name}", suggestion=did_you_mean(hook.name, _HOOKS)
            )


def _adapter(cls: Any, make: Callable[[], Any], hooks: list[str]) -> object:
    """A plain class's members as hooks: a new instance for each call, and arguments by position."""
    members: dict[str, Callable[..., Any]] = {
        "Options": lambda: cls.Options,
        "outputs": lambda written: declared(cls, written),
        "programs": lambda written: cls.programs(written),
        "plan": lambda ctx: make().plan(ctx),
        "apply": lambda ctx, plan: make().apply(ctx, plan),
        "plan_destroy": lambda ctx: make().plan_destroy(ctx),
        "destroy": lambda ctx, plan: make().destroy(ctx, plan),
        "overview": lambda ctx: make().overview(ctx),
        "reconcile": lambda ctx, plan: make().reconcile(ctx, plan),
    }
    adapter = type("Adapter", (), {})()
    for member, function in members.items():
        hook = "lely_option_schema" if member == "Options" else f"lely_{member}"
        if hook in hooks and hasattr(cls, member):
            setattr(adapter, hook, hookimpl(function))
    return adapter


def _options_shape(cls: Any) -> Record:
    if not (isinstance(cls, type) and dataclasses.is_dataclass(cls)):
        raise ContractError("Options must be a dataclass")
    shape = shape_of(cls)
    assert isinstance(shape, Record)
    seen: set[Shape] = set()
    unseen: list[Shape] = [shape]
    while unseen:  # a type that cannot be read is the class's fault, whatever the config says
        seen.add(inner := unseen.pop())
        try:
            unseen += [child for child in _children(inner) if child not in seen]
        except (TypeError, NameError) as error:
            raise ContractError(str(error)) from error
    return shape


def _children(shape: Shape) -> list[Shape]:
    if isinstance(shape, Record):
        return [field.shape for field in shape.fields.values()]
    if isinstance(shape, ListOf | MapOf):
        return [shape.item]
    return shape.options if isinstance(shape, OneOf) else []
