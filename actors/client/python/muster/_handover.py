"""Futures as arguments. The driver passes results on within a job; between jobs, a call waits here until they exist."""

import itertools
import pickle
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import TYPE_CHECKING, Any

from ._call import Call
from ._frames import Buffer
from ._job import Job
from ._pickling import Deferred, References, copy, dumps, load_with_results, pieces
from ._values import StoredResult

if TYPE_CHECKING:
    from ._session import Session


def is_within(job: Job, call: Call, session: "Session") -> bool:
    """Reports whether the call takes only futures of a job."""
    if any(blob.job.bridge is not session.bridge for blob in call.shared):
        raise ValueError("a value from put() can be passed only to calls of the same pool")
    within = True
    for parent in call.parents:
        parent._pass_on()
        within = within and parent._key == job.key
    return within


def _when_done(parents: Sequence[Any], session: "Session", then: Callable[[], None]) -> None:
    """Has the finisher thread call then. Calling it from a callback would recurse along a chain of futures."""
    ended = itertools.count(1)
    # The list is emptied, since futures keep their callbacks and would keep each other's results.
    last, count, later = [then], len(parents), session.work.put
    for parent in parents:
        # Unlike muster's own, this add_done_callback does not fetch a large result.
        futures.Future.add_done_callback(parent, lambda _: next(ended) == count and later(last.pop()))


def _failure_of(parents: Sequence[Any]) -> BaseException | None:
    for parent in parents:
        if parent.cancelled():
            return futures.CancelledError("a call whose result it takes was cancelled")
        error: BaseException | None = parent.exception()
        if error is not None:
            return error
    return None


def when_failed(parents: Sequence[Any], session: "Session", fail: Callable[[BaseException], None]) -> None:
    """Passes on the exception of the first parent that has failed, which may still be on its way."""
    _when_done(parents, session, lambda: fail(_failure_of(parents) or futures.CancelledError()))


def when_ready(call: Call, session: "Session", send: Callable[[Call | BaseException], None]) -> None:
    """Sends a call that has its parents' results in place of the parents, or else the exception of one that has failed."""
    arguments = copy(pieces(call.argument))  # the program may change them meanwhile
    call.argument = b""

    def hand_over() -> None:
        try:
            outcome = _failure_of(call.parents) or _with_results(arguments, call, session)
        except Exception as error:
            outcome = error
        send(outcome)

    _when_done(call.parents, session, hand_over)


def _with_results(arguments: memoryview, call: Call, session: "Session") -> Call:
    references = References()
    references.shared = call.shared
    results: list[Buffer | int] = []
    for parent in call.parents:
        pickled = parent._pickled
        if not isinstance(pickled, StoredResult):
            results.append(pickled)
        elif pickled.job.bridge is session.bridge:
            results.append(len(references.shared))
            references.shared.append(pickled)
        else:
            results.append(bytearray().join(pieces(dumps(parent.result()))))
    return Call(dumps(Deferred(load_with_results, pickle.PickleBuffer(arguments), results)), references)
