"""Plain functions as steps."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, overload

from headrace.model.document import Document
from headrace.model.fingerprint import code_of, fingerprint, named, public
from headrace.model.plugins import Produced, Step, check_reads


class FunctionStep(Step):
    """A function of one document, or with `batch` of a list of them."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self.function = function
        vars(self).update(options)
        definition = _definition(function)
        self._name = getattr(definition, "__name__", "step").strip("<>")
        self._code = code_of(definition) if self.version is None else self.version
        # Two lambdas in one module differ only in their code.
        own = getattr(definition, "__code__", None) if self._name == "lambda" else None
        self._bound = fingerprint(public(_bound_values(function)), own)

    @property
    def name(self) -> str:
        return self._name

    def fingerprint(self) -> object:
        return self.name, self._code, self._bound

    def __call__(self, doc: Document) -> Produced:
        result: Produced = self.function([doc])[0] if self.batch else self.function(doc)
        return result

    def many(self, docs: list[Document]) -> Sequence[Produced]:
        return list(self.function(docs))

    def configured(self, **settings: object) -> "FunctionStep":
        """A copy that calls the function with these keyword arguments."""
        options = {name: getattr(self, name) for name in _OPTIONS}
        return FunctionStep(partial(self.function, **settings), **options)

    def __getstate__(self) -> dict[str, Any]:
        # Pickle finds a function by its name, but after decoration that name is the step's.
        function: Any = self.function
        settings = {}
        if isinstance(function, partial) and not function.args:
            function, settings = function.func, function.keywords
        module, name = function.__module__, getattr(function, "__qualname__", "")
        found = getattr(sys.modules.get(module), name, None)
        if isinstance(found, FunctionStep) and found.function is function:
            return vars(self) | {"function": partial(_call_decorated, module, name, **settings)}
        return vars(self)


_OPTIONS = ("cache", "reads", "version", "batch", "rate", "isolated", "grants")


@overload
def step(function: Callable[..., Any], /) -> FunctionStep: ...
@overload
def step(
    *,
    cache: bool = False,
    reads: Sequence[str] | None = None,
    version: str | int | None = None,
    batch: int | None = None,
    rate: float | None = None,
    isolated: bool | None = None,
    grants: bool = False,
) -> Callable[[Callable[..., Any]], FunctionStep]: ...
def step(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a function a step. The options are the attributes of `Step`."""
    if unknown := options.keys() - _OPTIONS:
        raise TypeError(f"step() has no option {min(unknown)!r}; it has {', '.join(_OPTIONS)}")
    check_reads(options.get("reads"))
    return (
        partial(FunctionStep, **options) if function is None else FunctionStep(function, **options)
    )


def _call_decorated(module: str, name: str, argument: object, /, **settings: object) -> Any:
    return getattr(import_module(module), name).function(argument, **settings)


def _definition(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    function = getattr(function, "__func__", function)
    return function if hasattr(function, "__name__") else type(function)


def _bound_values(function: Any) -> dict[str, object]:
    """The settings that a function carries with it: partial arguments, or the values it holds."""
    if isinstance(function, partial):
        given = named(function.func, function.args) | function.keywords
        return _bound_values(function.func) | given
    if hasattr(function, "__self__") or not hasattr(function, "__code__"):
        held = dict(getattr(getattr(function, "__self__", function), "__dict__", {}))
    else:
        defaults = function.__defaults__ or ()
        held = named(function, defaults, skip=function.__code__.co_argcount - len(defaults))
        held |= function.__kwdefaults__ or {}
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            try:
                held[name] = cell.cell_contents
            except ValueError:  # not assigned yet
                continue
    return held
