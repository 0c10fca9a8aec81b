"""Run Python functions in parallel, on this machine or on a muster cluster.

    import muster

    with muster.Executor() as pool:
        squares = list(pool.map(lambda x: x * x, range(100)))
"""

import importlib
from typing import TYPE_CHECKING

from . import _registration

if TYPE_CHECKING:
    from ._detached import futures, results
    from ._errors import RemoteTraceback, SetupError, TaskError
    from ._executor import Executor
    from ._future import Future
    from ._values import Shared
    from ._worker import Task, current_task
else:
    # Each worker imports this package too, and starts sooner without the caller's half of it.
    _HOMES = {
        "Executor": "._executor", "Future": "._future", "Shared": "._values", "futures": "._detached", "results": "._detached",
        "RemoteTraceback": "._errors", "SetupError": "._errors", "TaskError": "._errors", "Task": "._worker", "current_task": "._worker",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'muster' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(_HOMES[name], __name__), name)
        return value

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Executor",
    "Future",
    "RemoteTraceback",
    "SetupError",
    "Shared",
    "Task",
    "TaskError",
    "current_task",
    "futures",
    "results",
]

_registration.offer_to_joblib()
