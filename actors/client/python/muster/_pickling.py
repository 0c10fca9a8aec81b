"""Turns values into bytes and back, without copying the memory of large arrays."""

import pickle
import struct
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from ._frames import Buffer, allocate

if TYPE_CHECKING:
    from ._pickler import Pickler

# The standard pickler is several times quicker to set up, and these types need no more.
PLAIN = frozenset({int, float, str, bytes, bool, type(None)})

# A value with large buffers starts with this byte, then their count and all lengths. A pickle starts with 0x80.
_SCATTERED = 0x81
_ALIGNMENT = 64


class Scattered:
    """A pickle and its large buffers, which are still the memory of the objects themselves."""

    def __init__(self, parts: Sequence[Buffer]) -> None:
        self.pieces: list[Buffer] = []
        self._size = 0
        for piece in struct.pack(f"<B7x{1 + len(parts)}Q", _SCATTERED, len(parts), *map(len, parts)), *parts:
            padding = -self._size % _ALIGNMENT
            self.pieces += bytes(padding), piece
            self._size += padding + len(piece)

    def __len__(self) -> int:
        return self._size


Pickled = bytes | Scattered


def pieces(pickled: Pickled) -> Sequence[Buffer]:
    return (pickled,) if isinstance(pickled, bytes) else pickled.pieces


def copy(buffers: Sequence[Buffer]) -> memoryview:
    whole, at = allocate(sum(map(len, buffers))), 0
    for buffer in buffers:
        whole[at:at + len(buffer)] = buffer
        at += len(buffer)
    return whole


Reduction = tuple[Callable[..., Any], tuple[Any, ...]]


class References:
    """What the arguments of one call refer to, in the order in which the pickle numbers them."""

    def __init__(self) -> None:
        self.futures: list[Any] = []
        self.shared: list[Any] = []


class Reference:
    """An object that stands for a value in the arguments of a call."""

    __slots__ = ()

    def _stand_in(self, references: References) -> Reduction:
        raise NotImplementedError

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a muster.{type(self).__name__} can be passed to a call of its pool, but not pickled otherwise")


class Deferred:
    """Is unpickled as the result of a call."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._reduction = function, args

    def __reduce__(self) -> Reduction:
        return self._reduction


# Setting a pickler up takes longer than pickling a small value, so those that are not in use are kept.
_spare_picklers: list["Pickler"] = []


def dumps(value: Any, references: References | None = None) -> Pickled:
    try:
        pickler = _spare_picklers.pop()
    except IndexError:
        from ._pickler import Pickler  # a worker can answer its first call without cloudpickle

        pickler = Pickler()
    pickled = pickler.dumps(value, references)
    _spare_picklers.append(pickler)
    return pickled


def loads(data: Buffer) -> Any:
    """Large arrays in the result are views of data."""
    if data[0] != _SCATTERED:
        return pickle.loads(data)
    (count,) = struct.unpack_from("<Q", data, 8)
    view, at, parts = memoryview(data), 16 + 8 * count, []
    for size in struct.unpack_from(f"<{count}Q", data, 16):
        at += -at % _ALIGNMENT
        parts.append(view[at:at + size])
        at += size
    return pickle.loads(parts[0], buffers=parts[1:])


# The rest runs in a worker, when it unpickles a call.


class Held:
    """A large value that a worker keeps for many calls."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._loaded: list[Any] = []

    def value(self) -> Any:
        if not self._loaded:
            self._loaded.append(loads(self.data.toreadonly()))
        return self._loaded[0]


class Taken:
    """What the call that is being unpickled refers to."""

    results: Sequence[Buffer] = ()
    shared: Sequence[Held] = ()


taken = Taken()


def taken_result(index: int) -> Any:
    return loads(taken.results[index])


def taken_shared(index: int) -> Any:
    return taken.shared[index].value()


def load_with_results(arguments: Buffer, results: list[Buffer | int]) -> Any:
    """Loads arguments whose futures were of other jobs. A number stands for a result among the shared values."""
    taken.results = [copy([taken.shared[result].data]) if isinstance(result, int) else result for result in results]
    return loads(arguments)


def load_with_path(path: list[str], function: Buffer) -> Any:
    """Loads a function whose caller has added to sys.path since the pool began."""
    sys.path[:0] = [folder for folder in path if folder not in sys.path]
    return loads(function)
