"""Calls as they are pickled, and what takes their results."""

import functools
import operator
import os
import pickle
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from ._fingerprint import fingerprint
from ._frames import INLINE_BYTES
from ._options import Options
from ._pickling import PLAIN, Deferred, Pickled, References, dumps, load_with_path, pieces
from ._values import Blob, StoredResult

_MAX_NAME = 100
_MAX_CALLEES = 1024


class Callee:
    """A pickled function, with the options of its calls."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self.name, self.options = _name_of(function), options
        references = References()
        pickled = dumps(function, references)
        # A function that holds futures or shared values is pickled with the arguments of each call instead.
        self.bound = function if references.futures or references.shared else None
        if self.bound is not None:
            pickled = dumps(_apply)
        self.pickled = b"".join(pieces(pickled))
        self.is_imported = self.bound is None and _is_imported(function, self.pickled)
        if sys.path != options.first_path and (added := [os.path.abspath(folder) for folder in sys.path if folder not in options.first_path]):
            self.pickled = b"".join(pieces(dumps(Deferred(load_with_path, added, self.pickled))))

    def pack(self, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> "bytes | Call":
        """Returns plain bytes if the call has only small arguments, and refers to nothing."""
        if not kwargs and self.bound is None and PLAIN.issuperset(map(type, args)):
            small = pickle.dumps(args, 5)
            return small if len(small) <= INLINE_BYTES else Call(small, References())
        if self.bound is not None:
            args = self.bound, *args
        references = References()
        pickled = dumps([args, kwargs] if kwargs else args, references)
        if isinstance(pickled, bytes) and len(pickled) <= INLINE_BYTES and not references.futures and not references.shared:
            return pickled
        return Call(pickled, references)


class Callees:
    """Pickles a function at each use, since its globals may have changed, unless it can tell that they have not."""

    def __init__(self, options: Options) -> None:
        self._options = options
        # These are by the id of the function and of its code, and keep that alive.
        self._imported: dict[int, tuple[object, Callee]] = {}
        self._unchanged: dict[int, tuple[list[object], tuple[int, int], Callee]] = {}

    def find(self, function: Callable[..., Any]) -> Callee:
        if (imported := self._imported.get(id(function))) is not None:
            return imported[1]
        parts = fingerprint(function) if type(function) is FunctionType else None
        # A pickle also names the submodules that have been imported, and additions to the path.
        surroundings = len(sys.modules), len(sys.path)
        known = parts and self._unchanged.get(id(parts[0]))
        if parts and known and known[1] == surroundings and len(known[0]) == len(parts) and all(map(operator.is_, known[0], parts)):
            return known[2]
        callee = Callee(function, self._options)
        if len(self._imported) + len(self._unchanged) >= _MAX_CALLEES:
            self._imported, self._unchanged = {}, {}
        if callee.is_imported:
            self._imported[id(function)] = function, callee
        elif parts and len(callee.pickled) <= INLINE_BYTES:
            self._unchanged[id(parts[0])] = parts, surroundings, callee
        return callee


def _apply(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _name_of(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    return (name if isinstance(name, str) else type(function).__qualname__).rpartition("<locals>.")[2][:_MAX_NAME]


def _is_imported(function: Callable[..., Any], pickled: bytes) -> bool:
    """Reports whether the pickle is only the function's name, and so can never go stale."""
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    name = getattr(function, "__name__", None)
    if not isinstance(name, str) or getattr(module, name, None) is not function:
        return False
    return pickled[-3:] == pickle.STACK_GLOBAL + pickle.MEMOIZE + pickle.STOP


class Call:
    """Pickled arguments, with the futures and the blobs that must last until the call has ended."""

    def __init__(self, argument: Pickled, references: References) -> None:
        self.argument = argument
        self.parents: list[Any] = references.futures
        self.shared: list[Blob] = references.shared
        self.blobs: list[Blob] = []


class Sink:
    """Takes the end of one call, by exactly one call of _succeed, _fail or _cancel."""

    # The key of its job and its number there, which are 0 until it has been sent.
    __slots__ = "_call", "_function", "_key", "_number"
    _key: int
    _number: int
    # These keep what the call takes from being freed before it has ended.
    _call: Call | None
    _function: Blob | None

    def _wants_value(self) -> bool:
        """Reports whether a large result should be fetched before _succeed."""
        raise NotImplementedError

    def _succeed(self, pickled: bytes | StoredResult) -> None:
        raise NotImplementedError

    def _fail(self, error: BaseException) -> None:
        raise NotImplementedError

    def _cancel(self) -> None:
        raise NotImplementedError
