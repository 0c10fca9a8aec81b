"""Run Python functions in parallel, on this machine or on a muster cluster.

    import muster

    with muster.Executor() as pool:
        squares = list(pool.map(lambda x: x * x, range(100)))
"""

from . import _registration
from ._detached import futures, results
from ._errors import RemoteTraceback, SetupError, TaskError
from ._executor import Executor
from ._future import Future
from ._values import Shared
from ._worker import Task, current_task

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
