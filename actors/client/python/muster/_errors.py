"""Exceptions, and how they travel."""

import contextlib
from concurrent.futures import BrokenExecutor
from typing import Any

from ._pickling import Deferred, Pickled, copy, dumps, loads, pieces


class TaskError(Exception):
    """A call has failed without raising an exception, as when its worker crashed.

    kind is "exit", "signal", "timeout", "memory" or "other". host is empty if the call never ran.
    """

    __module__ = "muster"

    def __init__(self, message: str, kind: str = "other", host: str = "") -> None:
        super().__init__(message)
        self.kind, self.host = kind, host


class SetupError(BrokenExecutor):
    """The initializer has failed in a worker, so the pool takes no more calls."""

    __module__ = "muster"


class RemoteTraceback(Exception):
    """The __cause__ of an exception that a call has raised. Its text is the traceback on the worker."""

    __module__ = "muster"


def dump_exception(error: BaseException) -> Pickled:
    """Pickles an exception so that it loads as its own type, whatever its __init__ takes and its attributes hold."""
    with contextlib.suppress(Exception):
        pickled = dumps(error)
        twin = loads(copy(pieces(pickled)))
        if type(twin) is type(error) and str(twin) == str(error):
            return pickled
    args = tuple(arg if _survives(arg) else repr(arg) for arg in error.args)
    attributes = {name: value for name, value in vars(error).items() if _survives(value)}
    kind = next(base for base in type(error).__mro__ if _survives(base))
    return dumps(Deferred(_rebuild, kind, args, attributes))


def _survives(value: Any) -> bool:
    try:
        loads(copy(pieces(dumps(value))))
    except Exception:
        return False
    return True


def _rebuild(kind: type[BaseException], args: tuple[Any, ...], attributes: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind, *args)
    BaseException.__setattr__(error, "args", args)
    vars(error).update(attributes)
    return error


def load_exception(data: bytes | memoryview, reason: str, host: str, traceback: str) -> BaseException:
    try:
        error: BaseException = loads(data)
    except Exception as unloadable:
        error = TaskError(f"{reason} (this exception cannot be loaded here: {unloadable})", host=host)
    # Unlike an assignment, this works for a frozen dataclass too.
    BaseException.__setattr__(error, "__cause__", RemoteTraceback(f"on host {host}\n{traceback.rstrip()}"))
    return error
