"""Exceptions, and how they travel."""

import contextlib
import os
import sys
from concurrent.futures import BrokenExecutor
from traceback import TracebackException
from typing import Any

from ._frames import Head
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


def describe(error: BaseException, loaded: bool) -> tuple[Head, Pickled]:
    """Returns what the executor is told of an exception, and what the caller gets."""
    missing = isinstance(error, ModuleNotFoundError) and error.name is not None
    if isinstance(error, ModuleNotFoundError) and missing and "modules=" not in str(error):
        error.msg = (
            f"{error} on host {os.environ.get('MUSTER_HOST')}; install it for {sys.executable}, "
            f"or ship it with modules=[{str(error.name).partition('.')[0]!r}]"
        )
        error.args = (error.msg,)
    frames = error.__traceback__ and error.__traceback__.tb_next
    told = TracebackException(type(error), error, frames)
    summary = next((line for line in told.format_exception_only() if not line.startswith(" ")), type(error).__name__).strip()
    head = {"error": summary, "traceback": "".join(told.format()), "missing": missing and not loaded and not isinstance(error, SetupError)}
    return head, _dump(error)


def _dump(error: BaseException) -> Pickled:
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
