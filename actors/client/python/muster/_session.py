"""A pool's jobs: where calls go, and when all is over.

A pool has one job for all calls whose options allow it. When that job has grown large the pool goes
on in a new one, and removes the old one once its results have been dropped. So no cap is ever met.
"""

import atexit
import contextlib
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from concurrent import futures
from queue import Empty, SimpleQueue
from typing import Any

from . import _frames, _handover
from ._bridge import EXITED, Bridge, Event, Large, log
from ._call import Call, Callee, Sink
from ._events import Events
from ._frames import PROTOCOL, Buffer
from ._job import Job
from ._options import Options
from ._values import Blob, StoredResult

# How long cancel() and running() wait for a driver that is away, before they say no.
_PATIENCE = 10.0
# How long a pool that has all its results waits for the driver to end its jobs.
_END_PATIENCE = 3.0


class Session:
    def __init__(self, *, driver: str | None, secret_file: str | os.PathLike[str] | None, cores: int | None = None, detached: bool = False) -> None:
        self.detached = detached
        self._owner = os.getpid()
        # The finisher thread takes events and runs functions from this queue. So it also runs all callbacks of
        # futures, and the bridge's own thread stays free to answer what those ask.
        self.work: SimpleQueue[Event | Callable[[], None]] = SimpleQueue()
        self.bridge = Bridge(self.work.put)
        try:
            secret = os.fspath(secret_file or "")
            connected = self.bridge.ask("connect", protocol=PROTOCOL, driver=driver, secretFile=secret, cores=cores, cluster=detached)
            self.is_local: bool = connected.result()
        except BaseException:
            self.bridge.close()
            self.bridge.join()
            raise
        # It guards the sending of calls, and what follows here.
        self.lock = threading.RLock()
        self.jobs: dict[int, Job] = {}
        self._lanes: dict[object, Job] = {}
        self._ids: dict[object, futures.Future[int]] = {}
        # What the bridge takes the next call to be of, and for how many more calls; -1 for any number.
        self._using: tuple[Job, Callee, Blob | None] | None = None
        self._uses_left = 0
        # The calls that wait here for futures of other jobs.
        self._deferred: set[Sink] = set()
        self._blobs: weakref.WeakSet[Blob] = weakref.WeakSet()
        # How many bytes a job can hold and still be well within the driver's caps.
        self.ample = 0
        self.broken: BaseException | None = None
        # Why the driver has not taken all the calls of a detached job.
        self.undelivered: BaseException | None = None
        # A Ctrl-C has ended a wait for a result, and the program has made no call since.
        self.interrupted = False
        # The exception that the program was handling when it made its last call.
        self._handling: BaseException | None = None
        self._closing = self._exiting = self._lingering = self._reads = False
        self._events = Events(weakref.proxy(self))
        self._drained = threading.Event()
        self._finisher = threading.Thread(target=self._finish, name="muster-finisher", daemon=True)
        self._finisher.start()
        _sessions.add(self)

    def check_open(self) -> None:
        if self.broken is not None:
            raise type(self.broken)(*self.broken.args) from self.broken
        if self._closing:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def new_job(self) -> Job:
        job = Job(self.bridge, self.detached, self._blobs, self._wake)
        self.jobs[job.key] = job
        return job

    def job_for(self, options: Options, label: str = "") -> Job:
        """The caller holds the lock."""
        earlier = self._lanes.get(options.lane)
        if earlier is not None and not earlier.sealed:
            if not earlier.is_full():
                return earlier
            earlier.seal()
        if self.detached and self._ids and options.lane not in self._ids:
            log.warning("muster: calls with other options for the job are a detached job of their own; read it by their pool's job_id")
        job = self._lanes[options.lane] = self.new_job()
        python, setup = {**options.workers.head, "label": label, "detached": self.detached}, options.workers.setup
        head = {"job": job.key, "options": options.text, "python": python, "follows": earlier.key if earlier else 0}
        self.bridge.calls.put(_frames.start(b"O", head, len(setup)) + setup)
        if earlier is not None:
            earlier.replaced = True
        job.id = self._ids[options.lane] = self.bridge.ask("id", job=job.key)
        return job

    def submit(self, callee: Callee, call: bytes | Call, sink: Sink) -> None:
        with self.lock:
            if self._closing or self.broken is not None:
                self.check_open()
            self.interrupted, self._handling = False, sys.exc_info()[1]
            job = self.job_for(callee.options, callee.name)
            if isinstance(call, bytes) or _handover.is_within(job, call, self):
                large = self._send(job, callee, call, sink)
            else:
                self._deferred.add(sink)
                large, sink._call = None, call
        if large is not None:
            self.await_written(large)
        elif not sink._key and isinstance(call, Call):
            _handover.when_ready(call, self, lambda outcome: self._send_deferred(callee, outcome, sink))

    def _send(self, job: Job, callee: Callee, call: bytes | Call, sink: Sink) -> Large | None:
        try:
            using = self._using
            if using is None or using[0] is not job or using[1] is not callee or not self._uses_left:
                function, self._uses_left = job.use(callee)
                using = self._using = job, callee, function
            self._uses_left -= 1
            if using[2] is not None:
                sink._function = using[2]
            return job.add(call, sink)
        except BaseException:
            # After a Ctrl-C here, the two sides may disagree on the next call's number. So this job gets no more.
            self._using = None
            job.seal()
            raise

    def _send_deferred(self, callee: Callee, outcome: Call | BaseException, sink: Sink) -> None:
        with self.lock:
            if sink not in self._deferred:
                return  # it has been cancelled
            self._deferred.remove(sink)
            if isinstance(outcome, Call):
                self._send(self.job_for(callee.options, callee.name), callee, outcome, sink)
        if not isinstance(outcome, Call):
            sink._fail(outcome)
        self._wake()

    def upload(self, options: Options, buffers: Sequence[Buffer]) -> Blob:
        with self.lock:
            self.check_open()
            blob, large = self.job_for(options).upload(buffers)
        self.await_written(large)
        return blob

    def job_id(self, options: Options) -> int:
        with self.lock:
            if options.lane in self._ids and (self._closing or self.broken is not None):
                found = self._ids[options.lane]
            else:
                self.check_open()
                self.job_for(options)
                found = self._ids[options.lane]
        return found.result()

    def only_reads(self) -> None:
        """Lets a session that follows another program's job end with that job, or at once with this program."""
        self._reads = True
        self.shutdown(wait=False)

    def await_written(self, large: Large) -> None:
        while not large.written.wait(0.5):
            if not self.bridge.calls.thread.is_alive():
                return  # the pool has been closed meanwhile

    def forget(self, job: Job) -> None:
        """Follows the end of a job. Later calls of its lane get a new one."""
        with self.lock:
            job.seal()
            self.jobs.pop(job.key, None)
            self._lanes = {lane: other for lane, other in self._lanes.items() if other is not job}
            if self._using is not None and self._using[0] is job:
                self._using = None

    def cancel(self, sinks: Iterable[Sink], running: bool = False) -> list[futures.Future[int]]:
        """Asks to cancel calls, and returns how many each job has cancelled. With running, it stops those that have started too."""
        numbers: dict[int, list[int]] = {}
        unsent = []
        with self.lock:
            for sink in sinks:
                if sink in self._deferred:
                    self._deferred.remove(sink)
                    unsent.append(sink)
                elif sink._key in self.jobs and sink._number in self.jobs[sink._key].pending:
                    numbers.setdefault(sink._key, []).append(sink._number)
        for sink in unsent:
            sink._cancel()
            self._wake()
        return [self.bridge.ask("cancel", job=key, calls=_ranges(some), running=running) for key, some in numbers.items()]

    def cancel_one(self, sink: Sink) -> None:
        for reply in self.cancel([sink]):
            with contextlib.suppress(RuntimeError, ConnectionError, futures.TimeoutError):  # then it may yet start
                if reply.result(_PATIENCE):
                    self._events.cancel_now(sink)

    def is_running(self, sink: Sink) -> bool:
        with contextlib.suppress(RuntimeError, ConnectionError, futures.TimeoutError):
            return bool(sink._key and self.bridge.ask("running", job=sink._key, call=sink._number).result(_PATIENCE))
        return False

    def shutdown(self, wait: bool, cancel_futures: bool = False) -> None:
        if os.getpid() != self._owner:
            return
        self._closing = True  # with no lock, since the garbage collector may call this
        if wait and self._is_interruption(sys.exc_info()[1]):
            self.abort()
        if cancel_futures:
            self.cancel(self._unfinished())
        self._wake()
        if wait and threading.current_thread() is not self._finisher:
            try:
                self._drained.wait()
                if not self._lingering:
                    self._finisher.join()
            except KeyboardInterrupt:
                self.abort()
                raise
            undelivered, self.undelivered = self.undelivered, None
            if undelivered is not None:
                raise undelivered

    def _is_interruption(self, error: BaseException | None) -> bool:
        """Reports whether an exception is a Ctrl-C since the last call, or has followed from one. asyncio.run turns that into a cancellation."""
        if error is not self._handling and isinstance(error, getattr(sys.modules.get("asyncio"), "CancelledError", ())):
            return True
        while error is not None and error is not self._handling:
            if isinstance(error, KeyboardInterrupt):
                return True
            error = error.__context__
        return False

    def abort(self) -> None:
        """Cancels all calls and stops those that run, unless they are detached."""
        self._closing = self._exiting = True
        self.bridge.close()
        if threading.current_thread() is not self._finisher:
            self._finisher.join()

    def _unfinished(self) -> list[Sink]:
        with self.lock:
            return [*self._deferred, *(sink for job in self.jobs.values() for sink in list(job.pending.values()))]

    def _wake(self) -> None:
        if self._closing:
            self.work.put(lambda: None)

    def _finish(self) -> None:
        try:
            while self._take_work():
                if self._closing and not self._drained.is_set():
                    self._drain()
                if self._drained.is_set() and not (self._lingering and not self._exiting and self._results_elsewhere()):
                    self.bridge.close()
        finally:
            self._fail_all()
            while not self.work.empty():  # calls that wait for the ends of others
                self._take_work()
            self.bridge.close()
            self.bridge.join()
            self._lingering = False
            self._drained.set()
            _sessions.discard(self)

    def _take_work(self) -> bool:
        is_idle = self._closing and self.jobs and not self._deferred and not any(job.pending for job in list(self.jobs.values()))
        try:
            work = self.work.get(timeout=_END_PATIENCE if is_idle else None)
        except Empty:
            for job in list(self.jobs.values()):
                self.forget(job)
            return True
        if callable(work):
            work()
        elif work is not EXITED:
            self._events.take(work)
        return work is not EXITED

    def _drain(self) -> None:
        """Brings a pool that has been shut down as near to its end as it can get for now."""
        with self.lock:
            if self._deferred:
                return
            jobs = list(self.jobs.values())
            for job in jobs:
                job.seal()
        for job in jobs:
            if self._reads and not job.pending:  # its submitter may go on adding calls
                self.forget(job)
            elif self.detached and not self._reads:
                self._events.leave(job)
        if self.jobs or self._events.unsettled:
            return
        # A result that other calls have taken may never be read, so it stays with the driver and muster runs on for it.
        if not self.detached and not self._exiting:
            futures.wait([result.fetch() for result in self._results_elsewhere() if not result.passed_on])
        self._lingering = bool(self._results_elsewhere())
        self._drained.set()

    def _results_elsewhere(self) -> list[StoredResult]:
        return [blob for blob in self._blobs if isinstance(blob, StoredResult) and not blob.is_here()]

    def _fail_all(self) -> None:
        with self.lock:
            if not self._closing:
                self.broken = self.bridge.exit_error()
            unfinished = self._unfinished()
            self._deferred.clear()
            for job in list(self.jobs.values()):
                job.pending.clear()
                self.forget(job)
        for sink in unfinished:
            if self._exiting and not self.detached:
                sink._cancel()
            else:
                sink._fail(self.bridge.exit_error())

    def exit(self) -> None:
        """Ends the pool with the program. Like ProcessPoolExecutor it finishes the calls first, but not after a Ctrl-C."""
        if os.getpid() == self._owner:
            self._exiting = True
            if not self._reads and not self.interrupted and not self._is_interruption(getattr(sys, "last_value", None)):
                self.shutdown(wait=True)
                self._finisher.join()
            self.abort()


def _ranges(numbers: list[int]) -> list[tuple[int, int]]:
    runs = (list(run) for _, run in itertools.groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0]))
    return [(run[0][1], run[-1][1]) for run in runs]


_sessions: set[Session] = set()


@atexit.register
def _exit_all() -> None:
    for session in list(_sessions):
        session.exit()


def _refuse_in_child() -> None:
    error: Any = RuntimeError("a pool cannot be used in a forked process; make a new one there")
    for session in _sessions:
        session.broken, session.lock = error, threading.RLock()
    _sessions.clear()


os.register_at_fork(after_in_child=_refuse_in_child)
