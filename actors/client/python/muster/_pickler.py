"""cloudpickle's pickler, taught about futures and large buffers."""

import functools
import io
import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle

from ._definitions import note_sent, set_state
from ._frames import INLINE_BYTES, Buffer
from ._pickling import Pickled, Reference, References, Scattered, taken_result


class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    """It can be used again, unless dumps has raised an exception."""

    def __init__(self) -> None:
        self._file = io.BytesIO()
        self._large: list[Buffer] = []
        self._references: References | None = None
        super().__init__(self._file, 5, self._is_small)

    def dumps(self, value: Any, references: References | None) -> Pickled:
        self._references = references
        self.dump(value)
        pickled, large = self._file.getvalue(), self._large
        # Nothing of the value may stay behind. A new memo, unlike a cleared one, is also small again.
        self._file.__init__()  # type: ignore[misc]
        self._large, self._references, self.memo, self.globals_ref = [], None, {}, {}  # type: ignore[var-annotated]
        return Scattered([pickled, *large]) if large else pickled

    def _is_small(self, buffer: pickle.PickleBuffer) -> bool:
        raw = buffer.raw()
        if len(raw) > INLINE_BYTES:
            self._large.append(raw)
        return len(raw) <= INLINE_BYTES

    def reducer_override(self, obj: Any) -> Any:
        if obj is taken_result or obj is set_state:
            return NotImplemented  # spares cloudpickle the search for its module
        if isinstance(obj, Reference) and self._references is not None:
            return obj._stand_in(self._references)
        if type(obj) is _CACHED and (obj.__module__ == "__main__" or "<locals>" in obj.__qualname__):  # it would go by its name
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        reduction = super().reducer_override(obj)
        if isinstance(reduction, tuple) and len(reduction) == 6:  # a function or a class, by value
            note_sent(obj)
            make, args, state, _, _, setter = reduction
            return make, args, (setter, state), None, None, set_state
        return reduction


_CACHED = type(functools.cache(id))


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)
