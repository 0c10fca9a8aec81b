"""The options of a pool or of some of its calls."""

from __future__ import annotations

import json
import os
import site
import sys
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

from . import _setup
from ._frames import Head

if TYPE_CHECKING:
    from datetime import timedelta

Duration: TypeAlias = "float | str | timedelta"


class Keywords(TypedDict, total=False):
    """The scheduling options mean what the flags of `muster submit` with the same names do."""

    cpus: int | None
    mem: int | str | Iterable[int | str] | None
    gpus: float | None
    resources: Mapping[str, int] | None
    timeout: Duration | Iterable[Duration] | None
    retries: int | None
    retry_delay: Duration | None
    estimate: Duration | None
    prefer: str | Iterable[str] | None
    require: str | Iterable[str] | None

    name: str | None
    pool: str | None
    priority: int | None
    jobs: int | None
    delay: Duration | None
    locality_wait: Duration | None
    speculate: bool | None
    preemptible: bool | None
    grace: Duration | None
    after: int | str | Iterable[int | str] | None
    after_any: int | str | Iterable[int | str] | None

    python: str | os.PathLike[str] | None
    workdir: str | os.PathLike[str] | None
    env: Mapping[str, str] | Iterable[str] | None
    modules: Iterable[ModuleType | str] | None
    max_tasks_per_child: int | None
    idle_timeout: Duration | None


# These may differ between the calls of one job. Calls that differ in another option are jobs of their own.
_OF_CALLS = frozenset({"cpus", "mem", "gpus", "resources", "timeout", "retries", "retry_delay", "estimate", "prefer", "require"})
# These say how to start workers, and are not muster's to check.
_OF_WORKERS = frozenset({"python", "workdir", "env", "modules", "max_tasks_per_child"})


class Workers:
    """How workers are started. Jobs with the same Workers object share them."""

    def __init__(self, given: Mapping[str, Any], initializer: Callable[..., object] | None, initargs: tuple[Any, ...]) -> None:
        self.given, self.initializer, self.initargs = given, initializer, initargs
        self.setup = _setup.pack(_listed(given.get("modules", ())), initializer, initargs)
        env = given.get("env", {})
        if not isinstance(env, Mapping):
            env = {name: os.environ[name] for name in _listed(env) if name in os.environ}
        entries = [f"{name}={value}" for name, value in env.items()]
        if (calls := given.get("max_tasks_per_child")) is not None:
            if not isinstance(calls, int):
                raise TypeError("max_tasks_per_child must be an integer")
            if calls < 1:
                raise ValueError("max_tasks_per_child must be >= 1")
            entries.append(f"MUSTER_WORKER_CALLS={calls}")
        self.head: Head = {
            "session": os.urandom(8).hex(),
            "interpreter": os.fspath(given.get("python", sys.executable)),
            "version": f"{sys.implementation.name} {sys.version_info[0]}.{sys.version_info[1]}",
            "dir": os.path.abspath(given.get("workdir", ".")),
            "path": _own_folders(),
            "env": entries,
        }


def _own_folders() -> list[str]:
    """Returns the part of sys.path that another interpreter would not have its own version of."""
    library = os.path.dirname(os.__file__)
    installed = {library, os.path.join(library, "lib-dynload"), site.getusersitepackages(), *site.getsitepackages()}
    return [os.path.abspath(folder) for folder in sys.path if folder not in installed and not folder.startswith(os.path.dirname(library) + "/python3")]


class Options:
    """It never changes."""

    def __init__(self, flags: Mapping[str, list[str]], workers: Workers, first_path: list[str]) -> None:
        self.flags, self.workers, self.first_path = flags, workers, first_path
        self.text = json.dumps(flags, sort_keys=True)
        # Calls with the same lane go into the same job.
        self.lane = workers, "require" in flags, json.dumps({name: flags[name] for name in flags.keys() - _OF_CALLS}, sort_keys=True)

    @classmethod
    def first(cls, given: Mapping[str, Any], initializer: Callable[..., object] | None, initargs: tuple[Any, ...]) -> Options:
        return cls(_flags({}, given), Workers(_of_workers({}, given), initializer, initargs), list(sys.path))

    def changed(self, given: Mapping[str, Any], known: list[Workers]) -> Options:
        """None takes an option back. known has the Workers made so far, which are reused and added to."""
        wanted, own = _of_workers(self.workers.given, given), self.workers
        workers = next((other for other in (own, *known) if other.given == wanted), None)
        if workers is None:
            workers = Workers(wanted, own.initializer, own.initargs)
            known.append(workers)
        return Options(_flags(self.flags, given), workers, self.first_path)


def _of_workers(before: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in {**before, **given}.items() if name in _OF_WORKERS and value is not None}


def _flags(before: Mapping[str, list[str]], given: Mapping[str, Any]) -> dict[str, list[str]]:
    flags = dict(before)
    for name, value in given.items():
        if name not in Keywords.__optional_keys__:
            import difflib

            near = difflib.get_close_matches(name.removeprefix("num_").replace("memory", "mem"), Keywords.__optional_keys__, 1)
            raise TypeError(f"there is no option {name!r}" + "".join(f"; did you mean {other!r}?" for other in near))
        if value is None:
            flags.pop(name, None)
        elif isinstance(value, Mapping) and name not in _OF_WORKERS:
            flags[name] = [f"{key}={amount}" for key, amount in sorted(value.items())]
        elif name not in _OF_WORKERS:
            flags[name] = [_text(item) for item in _listed(value)]
    return flags


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _text(value: object) -> str:
    if hasattr(value, "total_seconds"):
        value = value.total_seconds()
    return f"{value:.9f}".rstrip("0").rstrip(".") if isinstance(value, float) else str(value)
