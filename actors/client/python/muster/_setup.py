"""What a worker does before its first call: unpack the caller's modules, and run an initializer."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any

from ._definitions import initializing
from ._errors import SetupError
from ._frames import Buffer
from ._pickling import dumps, loads, pieces

# Each worker unpacks its own copy.
MAX_SHIPPED_BYTES = 256 << 20


def pack(modules: Iterable[ModuleType | str], initializer: Callable[..., object] | None, initargs: Iterable[Any]) -> bytes:
    """Returns no bytes if there is nothing to do."""
    files, size = {}, 0
    for module in modules:
        for name, path in _files_of(module if isinstance(module, str) else module.__name__):
            size += os.path.getsize(path)
            if size > MAX_SHIPPED_BYTES:
                raise ValueError(f"the modules to ship have over {MAX_SHIPPED_BYTES >> 20} MiB, with {path}; install them on the hosts instead")
            with open(path, "rb") as file:
                files[name] = file.read()
    if not files and initializer is None:
        return b""
    # The initializer may come from these files, so it is unpickled only after them.
    call = b"".join(pieces(dumps((initializer, tuple(initargs)))))
    return b"".join(pieces(dumps((files, call))))


def _files_of(module: str) -> Iterator[tuple[str, str]]:
    """Yields each file of a module's whole package: its path below a folder of sys.path, and its path here."""
    top = module.partition(".")[0]
    if top == "__main__":
        return  # its functions travel with their calls
    spec = importlib.util.find_spec(top)
    if spec is None or not (spec.has_location or spec.submodule_search_locations):
        raise ValueError(f"cannot ship the module {top!r}: it has no file on sys.path")
    if spec.origin is not None and not spec.submodule_search_locations:
        yield os.path.basename(spec.origin), spec.origin
    for root in spec.submodule_search_locations or ():
        for folder, subfolders, names in os.walk(root):
            subfolders[:] = [name for name in subfolders if name != "__pycache__" and not name.startswith(".")]
            for name in names:
                path = os.path.join(folder, name)
                if os.path.isfile(path) and not name.startswith("."):
                    yield os.path.join(top, os.path.relpath(path, root)), path


def run(packed: Buffer, folder: str) -> None:
    files, call = loads(packed)
    for name, content in files.items():
        path = os.path.join(folder, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(content)
    if files:
        sys.path.insert(0, folder)
        importlib.invalidate_caches()
    with initializing(lambda: loads(bytearray(call))) as (initializer, initargs):
        try:
            if initializer is not None:
                initializer(*initargs)
        except BaseException as error:
            raise SetupError(f"the initializer has raised {error!r}") from error
