"""The pool."""

import copy
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent import futures
from typing import TYPE_CHECKING, Any, TypeVar

from ._call import Callees
from ._frames import INLINE_BYTES
from ._future import Future
from ._mapping import Mapping
from ._options import Keywords, Options, Workers
from ._pickling import dumps, pieces
from ._progress import Progress
from ._session import Session
from ._values import Shared

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")

_CHECKED_OPTIONS = 1024


class Executor(futures.Executor):
    """Runs calls in worker processes: on the cluster that driver or MUSTER_DRIVER names, or else on this machine.

    max_workers bounds the calls that run at once; on a cluster, those of each job. Each worker calls initializer(*initargs) first. With
    detach, the job goes on after this program and keeps its results; see muster.futures. The other
    keywords are those of options(), for all calls.
    """

    __module__ = "muster"

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        driver: str | None = None,
        secret_file: str | os.PathLike[str] | None = None,
        detach: bool = False,
        **options: "Unpack[Keywords]",
    ) -> None:
        if max_workers is not None and max_workers <= 0:
            raise ValueError("max_workers must be greater than 0")
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        first = Options.first(options, initializer, tuple(initargs))
        self._session = Session(driver=driver, secret_file=secret_file, cores=max_workers, detached=detach)
        self._root: Executor | None = None
        self._workers: list[Workers] = []
        self._checked = {"{}"}
        weakref.finalize(self, self._session.shutdown, wait=False)
        try:
            is_capped = max_workers is not None and not self._session.is_local and options.get("jobs") is None
            self._use(first.changed({"jobs": max_workers}, self._workers) if is_capped else first)
        except BaseException:
            self._session.abort()
            raise

    def _use(self, options: Options) -> None:
        if options.text not in self._checked:
            try:
                self._session.bridge.ask("check", text=options.text).result()
            except futures.BrokenExecutor:
                self._session.check_open()
                raise
            except RuntimeError as error:
                raise ValueError(*error.args) from None
            if len(self._checked) < _CHECKED_OPTIONS:
                self._checked.add(options.text)
        self._options = options
        self._callee = Callees(options).find

    def options(self, **options: "Unpack[Keywords]") -> "Executor":
        """Returns this pool with other options for the calls that are made through it. None takes an option back.

        The options are those of the command line, as in options(cpus=4, mem="8G", gpus=0.5, retries=3).
        """
        view = copy.copy(self)
        view._root = self._root or self  # the pool is shut down when its first object is collected
        view._use(self._options.changed(options, self._workers))
        return view

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """Schedules fn(*args, **kwargs). Futures among the arguments, at any depth, are replaced by their results."""
        future: Future[T] = Future(self._session)
        try:
            callee = self._callee(fn)
            call = callee.pack(args, kwargs)
        except Exception as error:
            self._session.check_open()
            future.set_exception(error)
        else:
            self._session.submit(callee, call, future)
        return future

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
        progress: bool = False,
    ) -> Iterator[T]:
        """Submits a call for each input, and yields the results in order. With a buffersize it is like imap.

        Each call is scheduled on its own, so chunksize has no effect. progress draws a bar on stderr.
        """
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        mapping, inputs = self._mapping(fn, iterables, timeout, True, buffersize, progress)
        mapping.submit_all(inputs, buffersize)
        return mapping.results(inputs, buffersize, self) if buffersize else mapping.results(None, None, None)

    def imap(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        ordered: bool = True,
        buffersize: int | None = None,
        progress: bool = False,
    ) -> Iterator[T]:
        """Is like map, but takes inputs only as results are read, so they may be endless.

        At most buffersize calls are under way. By default that follows the cores and the size of the values.
        Unless ordered is set, results come as their calls end.
        """
        mapping, inputs = self._mapping(fn, iterables, None, ordered, buffersize, progress)
        return mapping.results(inputs, buffersize, self)

    def _mapping(
        self, fn: Callable[..., Any], iterables: tuple[Iterable[Any], ...], timeout: float | None, ordered: bool, buffersize: int | None, progress: bool,
    ) -> tuple[Mapping, Iterator[tuple[Any, ...]]]:
        if buffersize is not None and not isinstance(buffersize, int):
            raise TypeError("buffersize must be an integer or None")
        if buffersize is not None and buffersize < 1:
            raise ValueError("buffersize must be None or > 0")
        self._session.check_open()
        callee, bar = self._callee(fn), None
        if progress:
            bar = Progress(callee.name, min((len(inputs) for inputs in iterables if isinstance(inputs, Sized)), default=None))
        return Mapping(self._session, callee, timeout, ordered, bar), zip(*iterables)

    def put(self, value: T) -> Shared[T]:
        """Sends a large value to each executor once. Calls that are passed the result get the value, and must not change it."""
        pickled = dumps(value)
        if isinstance(pickled, bytes) and len(pickled) <= INLINE_BYTES:
            return Shared(pickled)
        return Shared(self._session.upload(self._options, pieces(pickled)))

    @property
    def job_id(self) -> int:
        """The id of the job that the next call goes into, or of the last one after shutdown."""
        return self._session.job_id(self._options)

    @property
    def _max_workers(self) -> int:
        """Dask and others read this of an Executor, to know how many calls to keep under way."""
        cores: int = self._session.bridge.ask("cores").result()
        return min([max(cores, 1), *map(int, self._options.flags.get("jobs", []))])

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Takes no more calls. With wait it returns when all have ended or, if they are detached, are safe with the driver.

        After a Ctrl-C it cancels them instead.
        """
        self._session.shutdown(wait, cancel_futures)
