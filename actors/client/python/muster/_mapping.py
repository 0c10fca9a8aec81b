"""map and imap, which need no future for each call."""

import collections
import itertools
import time
from collections.abc import Generator, Iterator
from concurrent import futures
from queue import Empty, SimpleQueue
from typing import Any

from ._call import Callee, Sink
from ._pickling import loads
from ._progress import Progress
from ._session import Session
from ._values import StoredResult

# imap keeps at most this many calls and bytes under way, but always two calls for each core.
_WINDOW_CALLS, _WINDOW_BYTES = 16 << 10, 64 << 20
_CORES_INTERVAL = 5.0


class _Slot(Sink):
    """One call. It puts itself into its map's queue when it ends."""

    __slots__ = "ended", "outcome", "seen"
    outcome: bytes | StoredResult | BaseException

    def __init__(self, ended: "SimpleQueue[_Slot]") -> None:
        self.ended, self.seen = ended, False
        self._key = self._number = 0
        self._call = None

    def size(self) -> int:
        return len(self.outcome) if isinstance(self.outcome, bytes) else self.outcome.size if isinstance(self.outcome, StoredResult) else 0

    def _wants_value(self) -> bool:
        return True

    def _succeed(self, pickled: bytes | StoredResult | BaseException) -> None:
        self.outcome, self._call, self._function = pickled, None, None
        if type(pickled) is StoredResult:
            pickled.free()  # no call can take it
        self.ended.put(self)

    def _fail(self, error: BaseException) -> None:
        self._succeed(error)

    def _cancel(self) -> None:
        self._succeed(futures.CancelledError())


class _Window:
    """How many calls imap keeps under way. It starts small, since nothing is known yet of their sizes."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._cores, self._counted = 1, -_CORES_INTERVAL
        self._ended, self._mean_bytes = 0, 0.0

    def note(self, size: int, ended: int) -> None:
        self._ended += ended
        self._mean_bytes += (2 * size - self._mean_bytes) / (2 if 2 * size > self._mean_bytes else 16)

    def size(self) -> int:
        if time.monotonic() - self._counted > _CORES_INTERVAL:
            self._cores, self._counted = max(self._session.bridge.ask("cores").result(), 1), time.monotonic()
        return max(2 * self._cores, min(_WINDOW_CALLS, self._ended, int(min(_WINDOW_BYTES, self._session.ample / 2) / (self._mean_bytes + 100))))


class Mapping:
    """The calls of one map or imap."""

    def __init__(self, session: Session, callee: Callee, timeout: float | None, ordered: bool, progress: Progress | None) -> None:
        self._session, self._callee, self._ordered, self._progress = session, callee, ordered, progress
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._ended: SimpleQueue[_Slot] = SimpleQueue()
        # The calls whose results have not been yielded, in order. A dict would be slow to take its first from.
        self._slots: collections.OrderedDict[_Slot, None] = collections.OrderedDict()

    def submit(self, args: tuple[Any, ...]) -> int:
        """Returns the size of the arguments."""
        slot = _Slot(self._ended)
        self._slots[slot] = None
        try:
            call = self._callee.pack(args, None)
        except Exception as error:
            slot._fail(error)
            return 0
        size = len(call) if isinstance(call, bytes) else len(call.argument)
        self._session.submit(self._callee, call, slot)
        return size

    def submit_all(self, inputs: Iterator[tuple[Any, ...]], limit: int | None) -> None:
        try:
            for args in itertools.islice(inputs, limit):
                self.submit(args)
        except BaseException as error:
            self._give_up(error)
            raise
        if self._progress and limit is None:
            self._progress.total = len(self._slots)

    def results(self, inputs: Iterator[tuple[Any, ...]] | None, limit: int | None, pool: object) -> Iterator[Any]:
        """Yields the results of the calls so far, and of inputs, which it submits as room is made.

        It refers to the pool, which would be shut down if it were collected.
        """
        try:
            broken = (yield from self._stream(inputs, limit)) if inputs is not None else None
            while self._slots:
                yield self._value(self._next())
            if broken is not None:
                raise broken
        except BaseException as error:
            self._give_up(error)
            raise
        finally:
            if self._progress:
                self._progress.close()

    def _stream(self, inputs: Iterator[tuple[Any, ...]], limit: int | None) -> Generator[Any, None, Exception | None]:
        """Returns what inputs has raised, which belongs after the results of those before."""
        window = _Window(self._session)
        size = limit or window.size()
        while True:
            if len(self._slots) < size:
                try:
                    args = next(inputs)
                except StopIteration:
                    return None
                except Exception as error:
                    return error
                window.note(self.submit(args), 0)
                # A result that is ready does not wait for a slow source to fill the window.
                if len(self._slots) < size and not self._has_next():
                    continue
            slot = self._next()
            window.note(slot.size(), 1)
            yield self._value(slot)
            size = limit or window.size()

    def _has_next(self) -> bool:
        if not self._ordered:
            return not self._ended.empty()
        while not self._ended.empty():
            self._see()
        return next(iter(self._slots)).seen

    def _next(self) -> _Slot:
        if self._ordered:
            slot = next(iter(self._slots))
            while not slot.seen:
                self._see()
        else:
            slot = self._see()
        del self._slots[slot]
        return slot

    def _see(self) -> _Slot:
        try:
            slot = self._ended.get() if self._deadline is None else self._ended.get(timeout=max(self._deadline - time.monotonic(), 0))
        except Empty:
            raise futures.TimeoutError from None
        slot.seen = True
        if self._progress:
            self._progress.advance()
        return slot

    @staticmethod
    def _value(slot: _Slot) -> Any:
        outcome = slot.outcome
        del slot.outcome
        if isinstance(outcome, bytes):
            return loads(outcome)
        if isinstance(outcome, StoredResult):
            return outcome.value()
        raise outcome

    def _give_up(self, error: BaseException) -> None:
        """Nobody will read the other results. A detached job goes on all the same."""
        self._session.interrupted = isinstance(error, KeyboardInterrupt)
        if not self._session.detached:
            self._session.cancel(self._slots, running=isinstance(error, KeyboardInterrupt))
        self._slots.clear()
