"""The format in which values travel, and when a function's pickle is used again."""

import pickle
import random

import pytest
from muster import _call, _options, _pickling


@pytest.mark.parametrize("seed", range(30))
def test_buffers_of_any_sizes_come_back_as_they_were(seed):
    sizes = random.Random(seed).choices([0, 1, 63, 32 << 10, (32 << 10) + 1, 100_003], k=seed % 7)
    contents = [random.Random(seed + at).randbytes(size) for at, size in enumerate(sizes)]
    pickled = _pickling.dumps([pickle.PickleBuffer(bytearray(content)) for content in contents])
    data = _pickling.copy(_pickling.pieces(pickled))
    assert len(data) == len(pickled)
    assert [bytes(buffer) for buffer in _pickling.loads(data)] == contents


NOTEBOOK = """
import math
scale, items = 2, (1, (2, 3))
def helper(x, shift=0): return math.floor(x * scale) + shift + len(items)
def outer(n):
    def inner(): return [helper(n) for _ in "a"][0] + late
    return inner
late = 0
"""
CHANGES = [
    "scale = 3", "scale = 2.5", "late = 1", "items = ()", "helper.__defaults__ = (5,)", "def helper(x): return 0", "f = outer(8)",
    "f.__closure__[0].cell_contents = 9", "items = [1]; first = callees.find(f); items.append(2)", "import operator as math; math = type(math)('m'); math.floor = round",
]


@pytest.mark.parametrize("change", CHANGES)
def test_a_function_is_never_stale(change):
    callees = _call.Callees(_options.Options.first({}, None, ()))
    notebook = {"__name__": "__main__", "callees": callees}
    exec(NOTEBOOK + "f = outer(7)", notebook)  # noqa: S102 - as a notebook does
    assert callees.find(notebook["f"]) is callees.find(notebook["f"])
    exec(change, notebook)  # noqa: S102
    assert _pickling.loads(callees.find(notebook["f"]).pickled)() == notebook["f"]()
