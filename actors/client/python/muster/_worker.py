"""The process in which an executor runs calls. The Go package worker is its other side, and explains batches."""

import importlib
import io
import os
import pickle
import select
import socket
import struct
import sys
from collections.abc import Callable
from time import CLOCK_MONOTONIC, clock_gettime_ns
from typing import Any, NamedTuple

from . import _definitions, _frames
from ._frames import INLINE_BYTES, Buffer, Head
from ._leftovers import Leftovers
from ._pickling import PLAIN, Held, Pickled, copy, dumps, loads, pieces, taken

# What the calls of a frame have in common: their job, the end of their lease, and whether they have a timeout.
_TERMS = struct.Struct("<QQ?")
# A call's task, its attempt, the sizes of its function and its argument, and its counts of shared values and results.
_CALL = struct.Struct("<QIIIII")
_LENGTH = struct.Struct("<I")
# A result's size, and its call's duration.
_RESULT = struct.Struct("<IQ")
# A batch ends before its results fill their pipe, which nobody reads until then.
_PIPE_BYTES = 48 << 10
# Leftovers are looked for after so many calls, and after work of so many nanoseconds, which any fork takes.
_CHECK_INTERVAL, _WORTH_A_CHECK = 32, 200_000
_PICKLE_START = 0x80


class Task(NamedTuple):
    """A running call, by the numbers that muster's commands show."""

    job: int
    task: int
    attempt: int


_running: tuple[int, int, int] | None = None


def current_task() -> Task | None:
    """Returns the call that this process is running, or None if it is not a worker."""
    return Task(*_running) if _running else None


def serve() -> None:
    # Calls must not read the socket, and their children must not inherit any of these.
    with socket.socket(fileno=os.dup(0)) as channel:
        stdout, stderr, results = socket.recv_fds(channel, 1, 3)[1]
        connection = channel.detach()
    own = connection, stdout, stderr, results
    for descriptor in own:
        os.set_inheritable(descriptor, False)
    _frames.disconnect([0])
    os.set_inheritable(0, True)
    os.register_at_fork(after_in_child=lambda: _frames.disconnect(own))
    del sys.argv[1:]
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # whole lines keep the output of calls apart
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True, write_through=False)
    try:
        _Worker(connection, (stdout, stderr), results).serve()
    except (EOFError, ConnectionError):
        pass  # the executor has no more use for this process


class _Worker:
    def __init__(self, connection: int, outputs: tuple[int, int], results: int) -> None:
        self._connection, self._results = connection, results
        self._frames = io.BufferedReader(io.FileIO(connection, closefd=False), 64 << 10)
        self._outputs = select.poll()
        for descriptor in outputs:
            self._outputs.register(descriptor, select.POLLIN)
        self._streams = sys.stdout, sys.stderr
        self._setup: tuple[Buffer, str] | None = None
        self._held: dict[bytes, Held] = {}
        self._lent: dict[bytes, memoryview] = {}
        self._leftovers = Leftovers()
        # A child that a call has forked ends where that call does, as it would at the end of a script.
        self._forked: list[bool] = []
        os.register_at_fork(after_in_child=lambda: self._forked.append(True))
        self._calls_left = int(os.environ.pop("MUSTER_WORKER_CALLS", -1))

    def serve(self) -> None:
        _frames.write(self._connection, [_frames.start(b"r", {})])
        later_imports = ["json", "._errors", "._pickler"]
        while True:
            kind, head, size = _frames.read(self._frames)
            if kind == b"C":
                self._run(_frames.read_exactly(self._frames, size))
                # The first call should not wait for these, but a later one may leave no descriptor to import them with.
                while later_imports:
                    importlib.import_module(later_imports.pop(), __package__)
            elif kind == b"H":
                self._hold(head, size)
            else:
                self._setup = _frames.read_exactly(self._frames, size), head["folder"]

    def _hold(self, head: Head, size: int) -> None:
        for name in head["drop"] or ():
            del self._held[name.encode()]
            _definitions.functions.pop(name.encode(), None)
        data = _frames.fill(self._frames, _frames.allocate(size))
        if head["keep"]:
            self._held[head["name"].encode()] = Held(data)
        else:
            self._lent[head["name"].encode()] = data

    def _run(self, calls: bytes) -> None:
        """Runs calls until one must be answered on the socket, or the lease ends."""
        global _running
        job, lease, timed = _TERMS.unpack_from(calls)
        at, room, reference, functions, has_printed = _TERMS.size, _PIPE_BYTES, b"", _definitions.functions, self._outputs.poll
        began = first_began = clock_gettime_ns(CLOCK_MONOTONIC)
        while True:
            task, attempt, function_size, argument_size, shared, results = _CALL.unpack_from(calls, at)
            at += _CALL.size
            if function_size:
                reference = calls[at:at + function_size]
                at += function_size
            argument = calls[at:at + argument_size]
            at += argument_size
            if shared or results:
                at = self._take_references(calls, at, shared, results)
            _running, loaded, failure = (job, task, attempt), False, None
            self._calls_left -= 1
            try:
                function = functions.get(reference)
                if function is None:
                    function = self._load_function(reference)
                args = pickle.loads(argument) if argument[0] == _PICKLE_START else loads(self._lent.pop(argument))
                loaded = True
                if timed:
                    _frames.write(self._connection, [_frames.start(b"s", {})])
                value = function(*args) if type(args) is tuple else function(*args[0], **args[1])
                data: Pickled = pickle.dumps(value, 5) if type(value) in PLAIN else dumps(value)
            except BaseException as error:
                if self._forked:
                    raise
                from ._errors import describe

                failure, data = describe(error, loaded)
            function = args = value = None
            taken.results = taken.shared = ()
            if self._forked:
                sys.exit()
            sys.stdout, sys.stderr = streams = self._streams  # a call may have redirected them
            for stream in streams:
                try:
                    stream.flush()
                except (OSError, ValueError):
                    self._calls_left = 0  # the call has closed it
            ended = clock_gettime_ns(CLOCK_MONOTONIC)
            room -= _RESULT.size + len(data)
            if not self._calls_left % _CHECK_INTERVAL and self._leftovers.piled_up():
                self._calls_left = 0
            if at == len(calls) or failure or not self._calls_left or room < 0 or len(data) > INLINE_BYTES or type(data) is not bytes or has_printed(0):
                return self._answer(b"d", failure or {}, data, ended - began, ended - first_began)
            os.write(self._results, _RESULT.pack(len(data), ended - began) + data)
            began = ended
            if clock_gettime_ns(CLOCK_MONOTONIC) >= lease:  # only a reading after the write will do
                return self._answer(b"x", {}, b"", 0, ended - first_began)

    def _take_references(self, calls: bytes, at: int, shared: int, results: int) -> int:
        parts = []
        for _ in range(shared + results):
            start = at + _LENGTH.size
            at = start + _LENGTH.unpack_from(calls, at)[0]
            parts.append(calls[start:at])
        taken.shared = [self._held[name] for name in parts[:shared]]
        taken.results = [part if part[0] == _PICKLE_START else self._lent.pop(part) for part in parts[shared:]]
        return at

    def _load_function(self, reference: bytes) -> Callable[..., Any]:
        if self._setup:
            from . import _setup

            calls_left, self._calls_left = self._calls_left, 0  # a worker that is half set up gets no more calls
            _setup.run(*self._setup)
            self._setup, self._calls_left = None, calls_left
            self._streams = sys.stdout, sys.stderr
        return _definitions.load_function(reference, lambda: loads(reference if reference[0] == _PICKLE_START else copy([self._held[reference].data])))

    def _answer(self, kind: bytes, head: Head, data: Pickled, took: int, busy: int) -> None:
        self._lent.clear()
        if not self._calls_left or busy > _WORTH_A_CHECK and self._leftovers.piled_up():
            head["retire"] = True
        if busy > _WORTH_A_CHECK and self._leftovers.may_have_spawned():
            head["spawned"] = True
        start = _frames.start(kind, head, 8 + len(data)) + took.to_bytes(8, "little")
        is_small = isinstance(data, bytes) and len(data) <= INLINE_BYTES
        _frames.write(self._connection, [b"".join([start, *pieces(data)])] if is_small else [start, *pieces(data)])
