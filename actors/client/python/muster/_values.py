"""Large values, which the driver keeps for as long as this process has a use for them."""

import threading
from concurrent import futures
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ._frames import Head
from ._pickling import Reduction, Reference, References, loads, taken_shared

if TYPE_CHECKING:
    from ._job import Job

T_co = TypeVar("T_co", covariant=True)


class Blob:
    """A large value of a job. It is freed with this object, which its future and the calls that take it refer to."""

    def __init__(self, job: "Job", name: str, size: int) -> None:
        self.job, self.name, self.size = job, name, size
        self._freed = job.detached
        job.blobs.add(self)

    def head(self) -> Head:
        return {"blob": self.name, "size": self.size}

    def free(self) -> None:
        if not self._freed:
            self._freed = True
            self.job.bridge.tell("free", job=self.job.key, result=isinstance(self, StoredResult), **self.head())

    def __del__(self) -> None:
        self.free()
        self.job.on_release()


class StoredResult(Blob):
    """The large result of a call. It comes to this process only when it is asked for."""

    def __init__(self, job: "Job", name: str, size: int, call: int) -> None:
        super().__init__(job, name, size)
        job.held += size
        self._call = call
        self._lock = threading.RLock()
        self._fetched: futures.Future[memoryview] | None = None
        self._loaded: list[Any] = []
        # Another call has taken it, so the program may never look at it.
        self.passed_on = False

    def free(self) -> None:
        if not self._freed:
            self.job.held -= self.size
        super().free()

    def fetch(self) -> futures.Future[memoryview]:
        with self._lock:
            if self._fetched is None:
                self._fetched = self.job.bridge.ask("fetch", job=self.job.key, call=self._call, **self.head())
                on_release = self.job.on_release
                self._fetched.add_done_callback(lambda _: on_release())
            return self._fetched

    def is_here(self) -> bool:
        return self._fetched is not None and self._fetched.done()

    def value(self, timeout: float | None = None) -> Any:
        data = self.fetch().result(timeout)
        with self._lock:
            if not self._loaded:
                self._loaded.append(loads(data))
                self._fetched = futures.Future()
                self._fetched.set_result(memoryview(b""))  # so that the pickle lasts only if arrays are views of it
            return self._loaded[0]


class Shared(Reference, Generic[T_co]):
    """A value from Executor.put. Pass it to calls of that pool in place of the value."""

    __module__ = "muster"

    def __init__(self, content: bytes | Blob) -> None:
        self._content = content

    def _stand_in(self, references: References) -> Reduction:
        if isinstance(self._content, bytes):
            return loads, (self._content,)
        references.shared.append(self._content)
        return taken_shared, (len(references.shared) - 1,)
