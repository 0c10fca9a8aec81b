"""Starts a muster worker, or says in one line what this host lacks."""

import sys


def start(wanted: str, protocol: str, *path: str) -> None:
    version = f"{sys.implementation.name} {sys.version_info[0]}.{sys.version_info[1]}"
    if version != wanted:
        sys.exit(f"{sys.executable} is {version}, but the caller has {wanted}; name a {wanted} with python=")
    sys.path[:] = [*path, *filter(None, sys.path)]
    cure = f"install the caller's version of the muster package for {sys.executable}, or name another with python="
    try:
        from muster import _frames, _worker
    except ImportError as error:
        sys.exit(f"{error}; {cure}")
    if int(protocol) != _frames.PROTOCOL:
        sys.exit(f"its muster package is of another release than its executor; {cure}")
    _worker.serve()


start(*sys.argv[1:])
