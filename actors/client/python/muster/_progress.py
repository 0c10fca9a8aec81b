"""A progress bar on stderr."""

import sys
import time

_WIDTH = 24


class Progress:
    def __init__(self, name: str, total: int | None) -> None:
        self.total = total
        self._name, self._done = name, 0
        self._began = self._drawn = time.monotonic()
        # A log file gets a line now and then, where a terminal or a notebook has one line redrawn.
        self._redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._interval = 0.1 if self._redraws else 10.0

    def advance(self) -> None:
        self._done += 1
        if time.monotonic() - self._drawn >= self._interval:
            self._draw("" if self._redraws else "\n")

    def close(self) -> None:
        self._draw("\n")

    def _draw(self, end: str) -> None:
        self._drawn = time.monotonic()
        elapsed = self._drawn - self._began
        text = f"{self._done:,} done"
        if self.total:
            filled = _WIDTH * min(self._done, self.total) // self.total
            text = f"[{'#' * filled:.<{_WIDTH}}] {self._done:,}/{self.total:,}"
        line = f"{self._name} {text} in {elapsed:.1f} s"
        sys.stderr.write(f"\r{line}{end}" if self._redraws else f"{line}{end}")
        sys.stderr.flush()
