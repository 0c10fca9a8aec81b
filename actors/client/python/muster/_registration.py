"""Makes the back end "muster" known to joblib, whichever of the two is imported first.

joblib has no entry points for this, and importing it here would triple the time that a worker takes to start.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def offer_to_joblib() -> None:
    if hasattr(sys.modules.get("joblib"), "register_parallel_backend"):
        _register(sys.modules["joblib"])
    else:
        sys.meta_path.insert(0, _AfterImport())


def _register(joblib: ModuleType) -> None:
    joblib.register_parallel_backend("muster", _backend)


def _backend(**keywords: Any) -> object:
    from ._joblib import MusterBackend

    return MusterBackend(**keywords)


class _AfterImport:
    """Leaves the import of joblib to the usual finders, and adds a step to its end."""

    def __init__(self) -> None:
        self._searching = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "joblib" or self._searching:
            return None
        import importlib.util

        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            loader: Any = spec.loader
            run = loader.exec_module

            def run_and_register(module: ModuleType) -> None:
                run(module)
                if module.__name__ == name:  # a loader may serve other modules too
                    _register(module)

            loader.exec_module = run_and_register
        return spec
