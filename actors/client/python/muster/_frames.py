"""The framing between Python and muster. The Go package frame describes it."""

import mmap
import os
import struct
from collections.abc import Iterable
from io import BufferedIOBase
from typing import Any

PROTOCOL = 1

# A value over this size is kept apart from its call, as a blob.
INLINE_BYTES = 32 << 10

HEADER = struct.Struct("<cIQ")

Head = dict[str, Any]
Buffer = bytes | bytearray | memoryview


def start(kind: bytes, head: Head, size: int = 0) -> bytes:
    """Returns all of a frame but its body."""
    if not head:
        return HEADER.pack(kind, 0, size)
    import json  # a worker's usual frames have no head, and it starts sooner without this

    encoded = json.dumps(head).encode()
    return HEADER.pack(kind, len(encoded), size) + encoded


def read(stream: BufferedIOBase) -> tuple[bytes, Head, int]:
    """Returns the next frame's kind, its head, and the size of its body, which the caller must read."""
    kind, head_size, size = HEADER.unpack(read_exactly(stream, HEADER.size))
    if not head_size:
        return kind, {}, size
    import json

    return kind, json.loads(read_exactly(stream, head_size).decode()), size


def read_exactly(stream: BufferedIOBase, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


def fill(stream: BufferedIOBase, buffer: memoryview) -> memoryview:
    if stream.readinto(buffer) < len(buffer):
        raise EOFError
    return buffer


def allocate(size: int) -> memoryview:
    """Returns memory for a large value. Arrays are unpickled in place, so it is aligned for them."""
    memory = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE | mmap.MAP_ANON)
    if size >= 4 << 20 and hasattr(mmap, "MADV_HUGEPAGE"):  # as NumPy does, which spares most page faults
        try:
            memory.madvise(mmap.MADV_HUGEPAGE)
        except OSError:
            pass  # the kernel has no huge pages
    return memoryview(memory)[:size]


def write(descriptor: int, buffers: Iterable[Buffer]) -> None:
    for buffer in buffers:
        written = os.write(descriptor, buffer)
        while written < len(buffer):
            written += os.write(descriptor, memoryview(buffer)[written:])


def disconnect(descriptors: Iterable[int]) -> None:
    """Points descriptors at /dev/null, so that a forked child neither uses them nor holds them open."""
    null = os.open(os.devnull, os.O_RDONLY)
    for descriptor in descriptors:
        os.dup2(null, descriptor, inheritable=False)
    os.close(null)
