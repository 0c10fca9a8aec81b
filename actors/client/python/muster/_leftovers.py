"""Notices what calls leave behind in a worker, which is replaced before that piles up."""

import os
import resource
import sys
import threading

# A first call may load libraries that keep descriptors and threads for good. Later ones may add this many.
ALLOWANCE = 32


class Leftovers:
    def __init__(self) -> None:
        self._most: int | None = None
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._ceiling = limit // 4 if limit > 0 else sys.maxsize
        self._child_faults = 0

    def piled_up(self) -> bool:
        """Reports whether there are too many descriptors and threads."""
        try:
            count = len(os.listdir("/dev/fd")) + threading.active_count()
        except FileNotFoundError:
            return False  # a bare container may lack that folder
        except OSError:
            return True  # not even one descriptor is free
        if self._most is None:
            self._most = min(count + ALLOWANCE, self._ceiling)
        return count > self._most

    def may_have_spawned(self) -> bool:
        """Reports whether a child exists or has ended since the last look. The executor then counts what remains."""
        before, self._child_faults = self._child_faults, resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
        if sys.platform == "linux":
            try:
                os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                return self._child_faults != before
        return True
