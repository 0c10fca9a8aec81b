"""Turns what muster reports into the ends of calls."""

import functools
import struct
from concurrent import futures
from typing import TYPE_CHECKING

from . import _handover
from ._bridge import Event
from ._call import Sink
from ._errors import SetupError, TaskError, load_exception
from ._frames import Head
from ._job import Job
from ._values import StoredResult

if TYPE_CHECKING:
    from ._session import Session

# A small result's call and size.
_RESULT = struct.Struct("<QI")


def _failed_parent(job: Job, head: Head) -> list[Sink]:
    return [job.failed[head["parent"]]] if head["parent"] in job.failed else []


class Events:
    """Whoever takes a sink out of its job's pending calls is the one to end it. All but cancel_now runs on the finisher thread."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        # The calls that have ended, and whose large value or whose parent's exception is still on its way.
        self.unsettled = 0

    def take(self, event: Event) -> None:
        kind, head, body = event
        job = self._session.jobs.get(head["job"])
        if job is None:
            return
        job.received += len(body) + head.get("printed", 0)
        if kind == b"r":
            self._results(job, body)
        elif kind == b"e":
            self._ended(job, head, body)
        elif kind == b"o":
            job.ample = self._session.ample = head["ample"]
            job.ample_held = head["ampleHeld"]
        elif kind == b"c":
            self._cancelled(job, head["calls"])
        elif kind == b"z":
            self._closed(job, head)

    def _results(self, job: Job, body: bytes) -> None:
        at, end, take = 0, len(body), job.pending.pop
        while at < end:
            number, size = _RESULT.unpack_from(body, at)
            start = at + _RESULT.size
            at = start + size
            sink = take(number, None)
            if sink is not None:
                sink._succeed(body[start:at])

    def _ended(self, job: Job, head: Head, body: bytes) -> None:
        stored = job.stored_result(head) if head["blob"] else None
        sink = job.pending.pop(head["call"], None)
        if sink is None:
            return
        if head["failure"] and job.detached and isinstance(sink, futures.Future):
            job.failed[head["call"]] = sink
        if head["failure"] == "dependency" and (parents := sink._call.parents if sink._call else _failed_parent(job, head)):
            self.unsettled += 1
            _handover.when_failed(parents, self._session, functools.partial(self._inherit, sink))
        elif stored is not None and (head["failure"] or sink._wants_value()):
            self.unsettled += 1
            # The list is emptied, since the fetch refers to its callbacks and the result to its fetch.
            ending = [functools.partial(self._fetched, sink, head, stored)]
            stored.fetch().add_done_callback(lambda _: self._session.work.put(ending.pop()))
        elif head["failure"]:
            self._fail(sink, head, body)
        else:
            sink._succeed(stored or body)

    def _fetched(self, sink: Sink, head: Head, stored: StoredResult) -> None:
        self.unsettled -= 1
        if (error := stored.fetch().exception()) is not None:
            sink._fail(error)
        elif head["failure"]:
            self._fail(sink, head, stored.fetch().result())
        else:
            sink._succeed(stored)

    def _fail(self, sink: Sink, head: Head, pickled: bytes | memoryview) -> None:
        reason, host = head["reason"], head["host"]
        if pickled:
            error = load_exception(pickled, reason, host, head["traceback"])
        else:
            place = f" on host {host}" if host and host not in reason else ""
            if "--max-job-output" in reason:
                reason = "the pool's results and printed text have passed the driver's --max-job-output; drop the futures that you have read, or use imap"
            error = TaskError(f"task {head['call']} has failed{place}: {reason}", "other" if head["failure"] == "dependency" else head["failure"], host)
        if isinstance(error, SetupError):
            self._session.broken = error
        sink._fail(error)

    def _inherit(self, sink: Sink, error: BaseException) -> None:
        self.unsettled -= 1
        sink._fail(error)

    def _cancelled(self, job: Job, ranges: list[list[int]]) -> None:
        for first, last in ranges:
            few = range(first, last + 1) if last - first < len(job.pending) else [n for n in list(job.pending) if first <= n <= last]
            for number in few:
                if (sink := job.pending.get(number)) is not None:
                    self.cancel_now(sink)

    def cancel_now(self, sink: Sink) -> None:
        """Returns once a call that the driver has cancelled shows that, whichever thread gets there first."""
        job = self._session.jobs.get(sink._key)
        if job is not None and job.pending.pop(sink._number, None) is not None:
            sink._cancel()
        elif isinstance(sink, futures.Future):
            futures.Future.cancel(sink)  # the other thread is just about to, and twice does no harm

    def _closed(self, job: Job, head: Head) -> None:
        self._session.forget(job)
        for number in list(job.pending):
            sink = job.pending.pop(number, None)
            if sink is not None and head.get("cancelled"):
                sink._cancel()
            elif sink is not None:
                sink._fail(TaskError(f"task {number} has no result: {head['reason']}"))

    def leave(self, job: Job) -> None:
        """Lets a detached job go on alone, once the driver has all its calls on disk."""
        error = self._session.bridge.ask("accepted", job=job.key).exception()
        if error is not None:
            self._session.undelivered = error
        self._closed(job, {"reason": error or f"it goes on detached; read it with muster.futures({job.id.result()})"})
