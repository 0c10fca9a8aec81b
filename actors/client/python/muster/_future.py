"""The future of one call."""

import time
from collections.abc import Callable
from concurrent import futures
from typing import TYPE_CHECKING, Any, TypeVar

from ._call import Sink
from ._pickling import Reduction, Reference, References, loads, taken_result
from ._values import StoredResult

if TYPE_CHECKING:
    from ._session import Session

T = TypeVar("T")


class Future(futures.Future[T], Sink, Reference):
    """A concurrent.futures.Future that can also be the argument of other calls, which then get its result."""

    __module__ = "muster"

    # The result as it came, for the calls that take it.
    _pickled: bytes | StoredResult | None = None
    _is_wanted = _is_passed_on = False

    def __init__(self, session: "Session") -> None:
        futures.Future.__init__(self)
        self._session = session
        self._key = self._number = 0
        self._call = None

    def cancel(self) -> bool:
        """Returns True only if the call will never start. It asks the driver, so it takes a moment."""
        if not self.done():
            self._session.cancel_one(self)
        return self.cancelled()

    def running(self) -> bool:
        """It asks the driver, so it takes a moment."""
        return not self.done() and self._session.is_running(self)

    def result(self, timeout: float | None = None) -> T:
        self._is_wanted = True
        began = time.monotonic()
        try:
            value: T = super().result(timeout)
        except KeyboardInterrupt:
            self._session.interrupted = not self.done()
            raise
        stored = self._pickled
        if type(stored) is StoredResult:
            value = stored.value(None if timeout is None else max(timeout - (time.monotonic() - began), 0))
        return value

    def add_done_callback(self, fn: Callable[[futures.Future[T]], object]) -> None:
        self._is_wanted = True  # a callback that reads the result should not have to wait for it
        super().add_done_callback(fn)

    def _stand_in(self, references: References) -> Reduction:
        references.futures.append(self)
        return taken_result, (len(references.futures) - 1,)

    def _pass_on(self) -> None:
        self._is_passed_on = True
        if type(self._pickled) is StoredResult:
            self._pickled.passed_on = True

    def _wants_value(self) -> bool:
        return self._is_wanted

    def _succeed(self, pickled: bytes | StoredResult) -> None:
        self._pickled, self._call, self._function = pickled, None, None
        value: Any = pickled
        try:
            if isinstance(pickled, bytes):
                value = loads(pickled)
            elif pickled.is_here():
                value = pickled.value()
            elif self._is_passed_on:
                pickled.passed_on = True
        except BaseException as error:
            self.set_exception(error)
        else:
            self.set_result(value)

    def _fail(self, error: BaseException) -> None:
        self._call = self._function = None
        self.set_exception(error)

    def _cancel(self) -> None:
        self._call = self._function = None
        super().cancel()
        self.set_running_or_notify_cancel()  # only this wakes wait and as_completed
