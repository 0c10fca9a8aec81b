"""Reads the results of a detached job, from any program."""

import os
from collections.abc import Iterator
from typing import Any

from ._future import Future
from ._session import Session


def futures(job: int | str, *, driver: str | None = None, secret_file: str | os.PathLike[str] | None = None) -> list[Future[Any]]:
    """Returns a future for each call of a detached job, in the order of submission. job is an id or a name."""
    session = Session(driver=driver, secret_file=secret_file, detached=True)
    try:
        with session.lock:
            found = session.new_job()
            calls = [Future[Any](session) for _ in range(session.bridge.ask("attach", job=found.key, text=str(job)).result())]
            for number, call in enumerate(calls, 1):
                call._key, call._number, found.pending[number] = found.key, number, call
    except BaseException:
        session.abort()
        raise
    session.bridge.tell("follow", job=found.key)
    session.only_reads()
    return calls


def results(job: int | str, *, driver: str | None = None, secret_file: str | os.PathLike[str] | None = None) -> Iterator[Any]:
    """Yields the results of a detached job in order, as they come. It raises the exception of a call that has failed."""
    calls = futures(job, driver=driver, secret_file=secret_file)[::-1]
    return (calls.pop().result() for _ in range(len(calls)))
