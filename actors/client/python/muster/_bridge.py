"""The muster process that this one talks to. python.go in the Go package client is its other side."""

import codecs
import contextlib
import fcntl
import io
import itertools
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from queue import SimpleQueue
from typing import Any

from . import _frames
from ._frames import Buffer, Head

log = logging.getLogger("muster")

_PIPE_BYTES = 1 << 20

Event = tuple[bytes, Head, bytes]
# The last event, whatever has ended the process.
EXITED: Event = b"", {}, b""


def find_command() -> str:
    """Prefers the command that was installed with this package, whose environment need not be active."""
    named = os.environ.get("MUSTER_BINARY")
    beside = [os.path.abspath(os.path.join(__file__, *[os.pardir] * levels, "bin")) for levels in range(2, 6)]
    for candidate in [named] if named else [os.path.join(folder, "muster") for folder in (*beside, *os.get_exec_path())]:
        if os.path.isfile(candidate) and os.access(candidate, os.X_OK):
            return candidate
    raise FileNotFoundError(f"cannot find the command {named or 'muster'}; install muster's wheel, or set MUSTER_BINARY to its path")


class Large:
    """Buffers that are written as they are, so their owner must not change them until written is set."""

    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self.buffers = buffers
        self.written = threading.Event()


class Outbox:
    """Writes to a pipe on a thread of its own, which joins small frames, and which Ctrl-C cannot cut off within one."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._queue: SimpleQueue[bytes | Large | None] = SimpleQueue()
        # It is safe even in a __del__ method. None closes the pipe.
        self.put = self._queue.put
        self.thread = threading.Thread(target=self._run, name="muster-writer", daemon=True)
        self.thread.start()

    def _run(self) -> None:
        while self._write_some():
            pass

    def _write_some(self) -> bool:
        small, item = [], self._queue.get()
        while type(item) is bytes:
            small.append(item)
            if self._queue.empty() or len(small) == 4096:
                break
            item = self._queue.get()
        with contextlib.suppress(BrokenPipeError):  # the reader finds out that the process has ended
            _frames.write(self._descriptor, [b"".join(small), *(item.buffers if isinstance(item, Large) else ())])
        if isinstance(item, Large):
            item.buffers = ()
            item.written.set()
        elif item is None:
            _close(self._descriptor)
        return item is not None


# A forked child that held these open would hide the end of this process from muster.
_open_pipes: set[int] = set()
os.register_at_fork(after_in_child=lambda: _frames.disconnect(_open_pipes))


def _pipe() -> tuple[int, int]:
    ends = os.pipe()
    _open_pipes.update(ends)
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # the user's quota may be spent
            fcntl.fcntl(ends[0], fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return ends


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        _open_pipes.discard(descriptor)
        os.close(descriptor)


class Bridge:
    """Answers and printed text are dealt with on its own thread. Other events go to on_event, which must not block."""

    def __init__(self, on_event: Callable[[Event], None]) -> None:
        command = find_command()
        requests, calls, events = _pipe(), _pipe(), _pipe()
        try:
            # In a session of its own it does not get the terminal's Ctrl-C, which this process may catch.
            self._process = subprocess.Popen(
                [command, "python-bridge", f"--calls={calls[0]}"], stdin=requests[0], stdout=events[1], pass_fds=[calls[0]], start_new_session=True,
            )
        except BaseException:
            _close(requests[1], calls[1], events[0])
            raise
        finally:
            _close(requests[0], calls[0], events[1])
        self.calls, self._requests = Outbox(calls[1]), Outbox(requests[1])
        self._on_event = on_event
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        # The replies that are awaited, or None once the process has ended.
        self._awaited: dict[int, futures.Future[Any]] | None = {}
        self._arriving: dict[int, tuple[memoryview, int]] = {}
        self._decoders = [codecs.getincrementaldecoder("utf-8")("replace") for _ in range(2)]
        self._reader = threading.Thread(target=self._read, args=(events[0],), name="muster-reader", daemon=True)
        self._reader.start()

    def tell(self, kind: str, **members: Any) -> None:
        if self._awaited is not None:  # a value may be dropped as late as the interpreter's end
            self._requests.put(_frames.start(b"R", {"kind": kind, **members}))

    def ask(self, kind: str, **members: Any) -> futures.Future[Any]:
        reply: futures.Future[Any] = futures.Future()
        with self._lock:
            if self._awaited is None:
                reply.set_exception(self.exit_error())
            else:
                number = next(self._numbers)
                self._awaited[number] = reply
                self.tell(kind, id=number, **members)
        return reply

    def exit_error(self) -> BaseException:
        status = self._process.returncode
        return futures.BrokenExecutor(f"the pool's muster process has ended with status {status}" if status else "the pool has been closed")

    def close(self) -> None:
        """Ends the process, which cancels the jobs that are not detached. It does not wait."""
        self._requests.put(None)
        self.calls.put(None)

    def join(self) -> None:
        for thread in self._reader, self._requests.thread, self.calls.thread:
            thread.join()

    def _read(self, descriptor: int) -> None:
        try:
            with io.BufferedReader(io.FileIO(descriptor, closefd=False), _PIPE_BYTES) as stream, contextlib.suppress(EOFError):
                while True:
                    self._take(stream)
        finally:
            _close(descriptor)
            self._requests.put(None)
            self._process.wait()
            with self._lock:
                awaited, self._awaited = self._awaited or {}, None
            for reply in awaited.values():
                reply.set_exception(self.exit_error())
            self._on_event(EXITED)

    def _take(self, stream: io.BufferedIOBase) -> None:
        kind, head, size = _frames.read(stream)
        if kind == b"p":
            whole, at = self._arriving[head["id"]] if size else (_frames.allocate(head["size"]), 0)
            _frames.fill(stream, whole[at:at + size])
            self._arriving[head["id"]] = whole, at + size
            return
        body = _frames.read_exactly(stream, size)
        if kind == b"a":
            self._answer(head)
        elif kind == b"t":
            self._print(head["stderr"], body)
        elif kind == b"w":
            log.warning("muster: %s", ": ".join(filter(None, (head.get("message"), head.get("error")))))
        else:
            self._on_event((kind, head, body))

    def _answer(self, head: Head) -> None:
        assert self._awaited is not None
        reply, fetched = self._awaited.pop(head["id"]), self._arriving.pop(head["id"], None)
        if "error" in head:
            reply.set_exception((ConnectionError if head["unreachable"] else RuntimeError)(head["error"]))
        else:
            reply.set_result(fetched[0] if fetched else head["value"])

    def _print(self, to_stderr: bool, data: bytes) -> None:
        text, stream = self._decoders[to_stderr].decode(data), sys.stderr if to_stderr else sys.stdout
        encoding = getattr(stream, "encoding", None) or "utf-8"
        with contextlib.suppress(AttributeError, OSError, ValueError):  # there may be no stream, or a closed one
            stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
            stream.flush()
