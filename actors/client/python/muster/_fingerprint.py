"""Tells cheaply that pickling a function again would give the same bytes.

A function of __main__ or a notebook is pickled by value with its globals, which takes several times as
long as the rest of a submit. Most such functions use only modules, numbers and other functions, which
cannot have changed if they are still the same objects.
"""

import functools
import sys
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType

import cloudpickle

from ._pickling import PLAIN

# Past this many, pickling is as quick.
_MAX_OBJECTS = 200


def fingerprint(function: FunctionType) -> list[object] | None:
    """Returns all the objects that its pickle is made of, or None if one of them can change in place."""
    by_value = cloudpickle.list_registry_pickle_by_value()
    found: list[object] = [function.__code__, function.__name__, function.__qualname__, function.__doc__]
    seen = {function}
    unread = _parts(function)
    while unread:
        value = unread.pop()
        found.append(value)
        if type(value) in PLAIN or type(value) is CodeType or _is_imported(value, by_value):
            continue
        if type(value) is tuple:
            unread += value
        elif type(value) is not FunctionType:
            return None
        elif value not in seen:
            seen.add(value)
            unread += value.__code__, *_parts(value)
        if len(found) + len(unread) > _MAX_OBJECTS:
            return None
    return found


_EMPTY_CELL = object()


def _parts(function: FunctionType) -> list[object]:
    scope = function.__globals__
    parts: list[object] = [function.__defaults__]
    for name in _names(function.__code__):
        if name in scope:
            parts += name, scope[name]
    for cell in function.__closure__ or ():
        try:
            parts.append(cell.cell_contents)
        except ValueError:
            parts.append(_EMPTY_CELL)
    for members in function.__kwdefaults__, function.__dict__:
        for item in (members or {}).items():
            parts += item
    return parts


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[str, ...]:
    """Returns the globals that code may use, and the names of some attributes too."""
    return code.co_names + tuple(name for inner in code.co_consts if type(inner) is CodeType for name in _names(inner))


def _is_imported(value: object, by_value: set[str]) -> bool:
    if isinstance(value, ModuleType):
        module, found = value.__name__, sys.modules.get(value.__name__)
    elif isinstance(value, (FunctionType, BuiltinFunctionType, type)):
        module = value.__module__
        found = getattr(sys.modules.get(module), value.__name__, None)
    else:
        return False
    return found is value and module != "__main__" and not any(f"{module}.".startswith(f"{name}.") for name in by_value)
