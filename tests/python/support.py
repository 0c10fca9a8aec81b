"""What tests and their calls share."""

import os
import pathlib
import time


def until(condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return value


def hold(name="gate", value=None):
    """A call that runs until the test calls release. It says that it has started, and in which process."""
    pathlib.Path(f"{name}.tmp").write_text(str(os.getpid()))
    os.rename(f"{name}.tmp", f"{name}.started")
    until(lambda: os.path.exists(f"{name}.open"))
    return value


def started(name="gate"):
    until(lambda: os.path.exists(f"{name}.started"))
    return int(pathlib.Path(f"{name}.started").read_text())


def release(name="gate"):
    pathlib.Path(f"{name}.open").touch()


def note(text, file="notes"):
    descriptor = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, f"{text}\n".encode())
    os.close(descriptor)
    return text


def notes(file="notes"):
    return pathlib.Path(file).read_text().splitlines() if os.path.exists(file) else []


def is_alive(pid):
    try:
        return pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
