"""The back end of joblib.parallel_config(backend="muster")."""

import sys
import weakref
from collections.abc import Callable
from typing import Any

from joblib.parallel import AutoBatchingMixin, ParallelBackendBase

from ._executor import Executor
from ._future import Future
from ._values import Shared

# joblib's own back ends share arrays from this size on too, and also make them read-only.
_SHARED_BYTES = 1 << 20


class MusterBackend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    """Runs on executor if that is given, and otherwise on a pool of its own with the other keywords."""

    default_n_jobs = -1
    supports_retrieve_callback = True

    def __init__(self, nesting_level: int | None = None, executor: Executor | None = None, **keywords: Any) -> None:
        super().__init__(nesting_level=nesting_level)
        self._pool, self._keywords = executor, keywords
        self._calls: weakref.WeakSet[Future[Any]] = weakref.WeakSet()
        # The large arrays of one call of Parallel, by id.
        self._shared: dict[int, tuple[weakref.ref[Any], Shared[Any]]] = {}

    def _executor(self) -> Executor:
        """A pool of its own lasts as long as this object, so that workers keep their imports."""
        if self._pool is None:
            self._pool = Executor(**self._keywords)
        return self._pool

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        if n_jobs is not None and n_jobs > 0:
            return n_jobs
        # With 1, joblib would run the calls in this process.
        return max(self._executor()._max_workers + 1 + (n_jobs or -1), 2)

    def configure(self, n_jobs: int | None = 1, parallel: Any = None, **_: Any) -> int:
        self.parallel = parallel
        self._target = self._executor().options(jobs=n_jobs) if n_jobs is not None and n_jobs > 1 else self._executor()
        return self.effective_n_jobs(n_jobs)

    def submit(self, func: Any, callback: Callable[[Any], object] | None = None) -> Future[Any]:
        func.items = [(function, [*map(self._share, args)], {k: self._share(v) for k, v in kwargs.items()}) for function, args, kwargs in func.items]
        future = self._target.submit(_Batch(func.items[0][0]), func)
        self._calls.add(future)
        if callback is not None:
            future.add_done_callback(callback)
        return future

    # Its name before joblib 1.5.
    apply_async = submit

    def _share(self, value: Any) -> Any:
        numpy = sys.modules.get("numpy")
        if numpy is None or not isinstance(value, numpy.ndarray) or value.nbytes < _SHARED_BYTES or value.dtype.hasobject:
            return value
        key, shared = id(value), self._shared
        if key not in shared:
            shared[key] = weakref.ref(value, lambda _: shared.pop(key, None)), self._target.put(value)
        return shared[key][1]

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        return out.result()

    def stop_call(self) -> None:
        self._shared.clear()

    def terminate(self) -> None:
        self.reset_batch_stats()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        self._executor()._session.cancel(list(self._calls), running=True)


class _Batch:
    """Runs a batch of joblib's, under the name of its first function."""

    def __init__(self, first: object) -> None:
        self.__qualname__ = getattr(first, "__name__", type(first).__name__)

    def __call__(self, calls: Callable[[], Any]) -> Any:
        return calls()
