"""A step class behind its hooks. Every call of a step goes through here."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar, get_args

import pluggy

import lely.project.options  # noqa: F401  (it gives Secret and Linked their shapes)
from lely import hookimpl, hookspecs
from lely.context import Context, declared
from lely.errors import ContractError, did_you_mean
from lely.hookspecs import StepFlags
from lely.model import Output, StepPlan, formatted_a_secret
from lely.project.awaiting import awaited, awaiter
from lely.project.extension_guard import guard, guarded_call
from lely.project.plugin_errors import as_error
from lely.project.registry import file_of
from lely.toolkit.documents import ListOf, MapOf, OneOf, Record, Shape, shape_of

T = TypeVar("T")

#: The hooks that one step answers, and that extensions can only wrap.
StepHook: TypeAlias = Literal[
    "lely_option_schema",
    "lely_outputs",
    "lely_programs",
    "lely_validate",
    "lely_plan",
    "lely_contribute",
    "lely_preflight",
    "lely_apply",
    "lely_plan_destroy",
    "lely_destroy",
    "lely_overview",
    "lely_reconcile",
]
_STEP_HOOKS: tuple[StepHook, ...] = get_args(StepHook)
_REVIEW, _FINISHED = "lely_review", "lely_finished"
_HOOKS = [*_STEP_HOOKS, _REVIEW, _FINISHED]


class Provider:
    """One class and the project's extensions, in a plugin manager of their own.

    On a shared manager a hook that returns None would go on to the next step's class.
    An answer is typed `object` until `engine.hook_results` has held it to the contract.
    Whatever goes wrong in a hook comes out as a `LelyError`.
    """

    def __init__(
        self, cls: Any, extensions: Sequence[object] = (), make: Callable[[], Any] | None = None
    ) -> None:
        if not isinstance(cls, type):
            raise ContractError(f"a step is a class, and this is a {type(cls).__name__}")
        self.cls, self._make = cls, make or cls
        flags = dataclasses.asdict(StepFlags())
        self.flags = StepFlags(**{name: getattr(cls, name, flags[name]) for name in flags})
        self._files = [file for owner in (cls, *extensions) if (file := file_of(owner))]
        self._manager = _manager()
        self._guarded(self._register_class)
        self._own = {name for name in _STEP_HOOKS if self.hook(name).get_hookimpls()}
        self._extended = bool(extensions)
        # The last wrapper to be registered is the outermost.
        self._manager.register(awaiter(self._own))
        if extensions:
            self._manager.register(guard(self._own))
        for extension in reversed(extensions):
            self._manager.register(extension)
        self._require_members()
        self.options = self._guarded(lambda: options_shape(self._call("lely_option_schema")))

    def has(self, hook: StepHook) -> bool:
        return hook in self._own

    def outputs(self, written: Mapping[str, Any]) -> tuple[Output, ...]:
        outputs = self._guarded(lambda: tuple(self._call("lely_outputs", written=written) or ()))
        if not all(isinstance(output, Output) for output in outputs):
            raise ContractError(f"the outputs of {self.cls.__name__} must be Output objects")
        return outputs

    def programs(self, written: Mapping[str, Any]) -> tuple[str, ...]:
        return self._guarded(
            lambda: tuple(map(str, self._call("lely_programs", written=written) or ()))
        )

    def validate(self, options: object, root: Path) -> None:
        self._call("lely_validate", options=options, root=root)

    def plan(self, ctx: Context[Any]) -> object:
        return self._call("lely_plan", ctx=ctx)

    def contribute(self, ctx: Context[Any]) -> object:
        return self._call("lely_contribute", ctx=ctx)

    def preflight(self, ctx: Context[Any], plan: StepPlan) -> None:
        self._call("lely_preflight", ctx=ctx, plan=plan)

    def apply(self, ctx: Context[Any], plan: StepPlan) -> object:
        return self._call("lely_apply", ctx=ctx, plan=plan)

    def plan_destroy(self, ctx: Context[Any]) -> object:
        return self._call("lely_plan_destroy", ctx=ctx)

    def destroy(self, ctx: Context[Any], plan: StepPlan) -> object:
        return self._call("lely_destroy", ctx=ctx, plan=plan)

    def overview(self, ctx: Context[Any]) -> object:
        return self._call("lely_overview", ctx=ctx)

    def reconcile(self, ctx: Context[Any], plan: StepPlan) -> object:
        return self._call("lely_reconcile", ctx=ctx, plan=plan)

    @property
    def reviewed(self) -> bool:
        return bool(self.hook(_REVIEW).get_hookimpls())

    def review(self, ctx: Context[Any], plan: StepPlan) -> list[object]:
        def findings() -> list[object]:  # read here, since a generator's body may fail too
            answers = [awaited(answer) for answer in self.hook(_REVIEW)(ctx=ctx, plan=plan)]
            return [finding for answer in answers if answer is not None for finding in answer]

        return self._guarded(findings)

    def hook(self, name: str) -> pluggy.HookCaller:
        hook: pluggy.HookCaller = getattr(self._manager.hook, name)
        return hook

    def _call(self, hook: StepHook, **arguments: object) -> Any:
        if not self.has(hook):
            return None
        if self._extended:
            return self._guarded(lambda: guarded_call(self.hook(hook), arguments))
        return self._guarded(lambda: self.hook(hook)(**arguments))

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
        if self.hook(_FINISHED).get_hookimpls():
            raise ContractError("only an extension can have lely_finished")
        unfilled: list[str] = [name for name in _STEP_HOOKS if not self.hook(name).get_hookimpls()]
        self._manager.register(_adapter(self.cls, self._make, unfilled))

    def _require_members(self) -> None:
        needed: dict[StepHook, str] = {"lely_option_schema": "Options", "lely_plan": "plan"}
        if not self.flags.plan_only:
            needed["lely_apply"] = "apply"
        if self.has("lely_destroy") or self.has("lely_plan_destroy"):
            needed |= {"lely_plan_destroy": "plan_destroy", "lely_destroy": "destroy"}
        if missing := [member for hook, member in needed.items() if not self.has(hook)]:
            raise ContractError(f"{self.cls.__name__} has no {' and no '.join(missing)}")


def check_extension(extension: object) -> None:
    """An extension may only wrap hooks, review plans, and hear that a run has ended."""
    manager = _manager()
    _register(manager, extension)
    hooks = manager.get_hookcallers(extension)
    if not hooks:
        raise ContractError("it has no hooks", suggestion="Mark its methods with @lely.hookimpl.")
    for hook in hooks:
        for method in hook.get_hookimpls():
            wraps = method.wrapper or method.hookwrapper
            if hook.name in _STEP_HOOKS and not method.wrapper:
                raise ContractError(f"its {hook.name} must be marked @hookimpl(wrapper=True)")
            if hook.name == _REVIEW and wraps:
                raise ContractError("lely_review cannot be wrapped: that could hide a finding")
            if hook.name == _FINISHED and wraps:
                raise ContractError("lely_finished cannot be wrapped")
            if method.tryfirst or method.trylast:
                raise ContractError("the order of `extensions:` decides, not tryfirst or trylast")


def tell_finished(extension: object, result: object) -> None:
    """One extension at a time, so that the failure of one does not silence the next."""
    manager = _manager()
    manager.register(extension)
    try:
        for answer in manager.hook.lely_finished(result=result):
            awaited(answer)
    except (Exception, SystemExit) as error:
        raise as_error(error, filter(None, [file_of(extension)])) from error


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


def options_shape(cls: Any) -> Record:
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
