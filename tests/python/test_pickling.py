"""Seeded round trips of the format in which values travel."""

import pickle
import random

import pytest
from muster import _pickling


@pytest.mark.parametrize("seed", range(30))
def test_buffers_of_any_sizes_come_back_as_they_were(seed):
    sizes = random.Random(seed).choices([0, 1, 63, 32 << 10, (32 << 10) + 1, 100_003], k=seed % 7)
    contents = [random.Random(seed + at).randbytes(size) for at, size in enumerate(sizes)]
    pickled = _pickling.dumps([pickle.PickleBuffer(bytearray(content)) for content in contents])
    data = _pickling.copy(_pickling.pieces(pickled))
    assert len(data) == len(pickled)
    assert [bytes(buffer) for buffer in _pickling.loads(data)] == contents
