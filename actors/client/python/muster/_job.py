"""One job of a pool, as far as this process must know it."""

import itertools
import os
import weakref
from collections.abc import Callable, Sequence
from concurrent import futures

from . import _frames
from ._bridge import Bridge, Large
from ._call import Call, Callee, Sink
from ._frames import HEADER, INLINE_BYTES, Buffer, Head
from ._pickling import pieces
from ._values import Blob, StoredResult

# About what the driver's log takes for a call, beside its argument and its result.
_OVERHEAD = 100
# The driver allows 10,000 different functions and needs in a job, and rounds needs past 1,000.
_MAX_STAGES = 900
_KEPT_FUNCTIONS = 16
# A function this small takes no more room than the name of a blob.
_TINY_FUNCTION = 100

_keys = itertools.count(1)


class _Function:
    """It travels with each call until that has cost as much as a blob would, and then once to each executor."""

    def __init__(self) -> None:
        self.spent = 0
        self.blob: Blob | None = None


class Job:
    """The session's lock is held for whatever sends to it."""

    def __init__(self, bridge: Bridge, detached: bool, blobs: weakref.WeakSet[Blob], on_release: Callable[[], None]) -> None:
        self.bridge, self.detached, self.blobs, self.on_release = bridge, detached, blobs, on_release
        self.key = next(_keys)
        self.id: futures.Future[int] = futures.Future()
        # Calls count from 1.
        self.count = 0
        self.pending: dict[int, Sink] = {}
        # In a detached job, the calls that have failed, since a reader does not know which others take them.
        self.failed: dict[int, Sink] = {}
        self.sealed = False
        # Another job has taken over, so this one is removed once nothing refers to it.
        self.replaced = False
        # Its log has about sent plus received bytes, and should not grow much past ample. The driver says how much that is.
        self.sent = self.received = 0
        self.ample = 32 << 20
        # The same for the large results that have not been freed.
        self.held, self.ample_held = 0, 1 << 30
        self._stages: set[tuple[str, str]] = set()
        self._functions: dict[bytes, _Function] = {}
        self._copies: weakref.WeakKeyDictionary[Blob, Blob] = weakref.WeakKeyDictionary()

    def __del__(self) -> None:
        if self.replaced:
            self.bridge.tell("remove", job=self.key)

    def is_full(self) -> bool:
        """While most of its calls have yet to end, another job would only run beside it."""
        is_large = (self.sent + self.received > self.ample or self.held > self.ample_held) and 2 * len(self.pending) <= self.count
        return (is_large or len(self._stages) >= _MAX_STAGES) and not self.detached

    def seal(self) -> None:
        if not self.sealed:
            self.sealed = True
            self.bridge.calls.put(_frames.start(b"Z", {"job": self.key}))
            # The calls that take these have their own references.
            self._functions.clear()
            self._copies.clear()

    def upload(self, buffers: Sequence[Buffer], *, for_one_call: bool = False) -> tuple[Blob, Large]:
        # By "kept-" the driver keeps it, also while no call takes it. By "argument-" it knows that room will come free.
        prefix = "kept-argument-" if for_one_call and not self.detached else "kept-"
        blob = Blob(self, prefix + os.urandom(10).hex(), sum(map(len, buffers)))
        large = Large([_frames.start(b"B", {"job": self.key, **blob.head()}, blob.size), *buffers])
        self.bridge.calls.put(large)
        return blob, large

    def _own(self, blob: Blob) -> Blob:
        """A copy has the same name, so executors that have the original need not fetch it."""
        if blob.job is not self and blob not in self._copies:
            self.bridge.calls.put(_frames.start(b"B", {"job": self.key, "from": blob.job.key, **blob.head()}))
            self._copies[blob] = Blob(self, blob.name, blob.size)
        return self._copies.get(blob, blob)

    def use(self, callee: Callee) -> tuple[Blob | None, int]:
        """Sets the function of the calls that follow. Returns its blob, and how many calls may follow before it is set again."""
        function = self._functions.pop(callee.pickled, None) or _Function()
        self._functions[callee.pickled] = function
        if len(self._functions) > _KEPT_FUNCTIONS:
            del self._functions[next(iter(self._functions))]
        self._stages.add((callee.name, callee.options.text))
        head: Head = {"job": self.key, "name": callee.name, "options": callee.options.text}
        size = len(callee.pickled)
        if size <= _TINY_FUNCTION or function.spent + size <= INLINE_BYTES:
            function.spent += size
            self.sent += size
            self.bridge.calls.put(_frames.start(b"U", head, size) + callee.pickled)
            return None, -1 if size <= _TINY_FUNCTION else 1
        if function.blob is None:
            function.blob = self.upload([callee.pickled])[0]
        self.bridge.calls.put(_frames.start(b"U", {**head, "function": function.blob.head()}))
        return function.blob, -1

    def add(self, call: bytes | Call, sink: Sink) -> Large | None:
        """Sends a call of the function in use. If it returns something, the arguments must not change until that is written."""
        large = None
        if isinstance(call, bytes):
            frame = HEADER.pack(b"C", 0, len(call)) + call
        else:
            frame, large = self._frame(call)
            sink._call = call
        self.sent += _OVERHEAD + len(frame)
        self.count += 1
        sink._key, sink._number, self.pending[self.count] = self.key, self.count, sink
        self.bridge.calls.put(frame)
        return large

    def _frame(self, call: Call) -> tuple[bytes, Large | None]:
        after, argument, call.argument = [parent._number for parent in call.parents], call.argument, b""
        is_small = isinstance(argument, bytes) and len(argument) <= INLINE_BYTES
        if is_small and not call.shared:  # as most are, so it is worth sparing them the JSON encoder
            text = f'{{"after":{after}}}'.encode()
            return b"".join([HEADER.pack(b"C", len(text), len(argument)), text, *pieces(argument)]), None
        head: Head = {"after": after}
        if call.shared:
            own = [self._own(blob) for blob in call.shared]
            call.blobs += own
            head["shared"] = [blob.head() for blob in own]
        if is_small:
            return b"".join([_frames.start(b"C", head, len(argument)), *pieces(argument)]), None
        blob, large = self.upload(pieces(argument), for_one_call=True)
        call.blobs.append(blob)
        return _frames.start(b"C", {**head, "argument": blob.head()}), large

    def stored_result(self, head: Head) -> StoredResult:
        return StoredResult(self, head["blob"], head["size"], head["call"])
