"""What happens when a function or a class that travels by value, as those of a script or a notebook do, arrives.

cloudpickle gives each function its own copy of its globals, and writes each class over the one that the process has.
"""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

Setter = Callable[[Any, Any], object]

# The classes that have arrived, and those that were defined in this process and sent.
_arrived: weakref.WeakSet[type] = weakref.WeakSet()
_native: weakref.WeakSet[type] = weakref.WeakSet()

# The globals that a worker's initializer has set up, by the name of their module.
_initialized: dict[str, dict[str, Any]] = {}
# While the initializer is unpickled, the globals of its functions.
_scopes: list[list[dict[str, Any]]] = []

# A worker's functions, by their pickles or the names of those. Some have brought classes along.
functions: dict[bytes, Callable[..., Any]] = {}
_with_classes: set[bytes] = set()
_MAX_FUNCTIONS = 256
_classes_set = 0


def note_sent(definition: object) -> None:
    if isinstance(definition, type) and definition not in _arrived:
        _native.add(definition)


def set_state(definition: Any, wrapped: tuple[Setter, Any]) -> None:
    """Stands in for cloudpickle's last step of making a function or a class."""
    global _classes_set
    setter, state = wrapped
    if not isinstance(definition, type):
        setter(definition, state)
        scope = definition.__globals__
        scope.update(_initialized.get(scope.get("__name__"), ()))
        for noted in _scopes:
            noted.append(scope)
    elif definition not in _native:  # an instance that comes back must not undo later changes to its class
        _arrived.add(definition)
        setter(definition, state)
        _classes_set += 1
        while _with_classes:  # they expect their classes as they were
            functions.pop(_with_classes.pop(), None)


def load_function(key: bytes, load: Callable[[], Callable[..., Any]]) -> Callable[..., Any]:
    """Keeps the function for later calls, unless it is a method or another object with state, which must not pass between them."""
    before = _classes_set
    function = load()
    if isinstance(function, (FunctionType, type)) or isinstance(getattr(function, "__self__", None), ModuleType):
        if len(functions) == _MAX_FUNCTIONS:
            functions.clear()
        functions[key] = function
        if _classes_set != before:
            _with_classes.add(key)
    return function


@contextlib.contextmanager
def initializing(load: Callable[[], Any]) -> Iterator[Any]:
    """Yields what load returns. The functions that arrive afterwards share the globals that its functions have set up."""
    scopes: list[dict[str, Any]] = []
    _scopes.append(scopes)
    try:
        loaded = load()
    finally:
        _scopes.pop()
    before = [dict(scope) for scope in scopes]
    yield loaded
    for scope, earlier in zip(scopes, before):
        # An object that can change, such as a dict, may have been filled in place.
        _initialized.setdefault(scope["__name__"], {}).update(
            (name, value) for name, value in scope.items()
            if name not in earlier or earlier[name] is not value or not name.startswith("__") and not _is_constant(value)
        )


def _is_constant(value: object) -> bool:
    return value is None or isinstance(value, (int, float, str, bytes, FunctionType, ModuleType, type))
