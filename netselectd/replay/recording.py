"""Records the links' rates as a trace that `simulate` reads."""

import csv
import logging
from collections.abc import Mapping
from pathlib import Path

log = logging.getLogger(__name__)

# One row a link and moment, since links come and go and a header cannot.
HEADER = ("unix_time", "link", "mbit_per_s")
MAX_BYTES = 16_000_000
WRITE_EVERY = 60.0  # seconds; kind to a flash card


class Recorder:
    """Appends to `path`. A full file becomes `path.1`, so two files are the most there are."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows: list[tuple[int, str, str]] = []
        self._last_second: int | None = None
        self._failing = False

    def write(self, unix_time: float, rates: Mapping[str, float]) -> None:
        """Note each link's rate, at most once a second. A link that is left out is down."""
        second = int(unix_time)
        if second == self._last_second:
            return
        self._last_second = second
        self._rows += [(second, link, f"{rate / 1e6:.4g}") for link, rate in rates.items()]
        if self._rows and abs(second - self._rows[0][0]) >= WRITE_EVERY:
            self._flush()

    def close(self) -> None:
        if self._rows:
            self._flush()

    def _flush(self) -> None:
        rows, self._rows = self._rows, []
        try:
            if self._path.is_file() and self._path.stat().st_size >= MAX_BYTES:
                self._path.replace(f"{self._path}.1")
            with self._path.open("a", encoding="utf-8", errors="replace", newline="") as file:
                csv.writer(file).writerows(rows if file.tell() else [HEADER, *rows])
            self._failing = False
        except OSError as error:  # routing matters more than its record
            if not self._failing:
                log.warning("cannot record to %s: %s", self._path, error.strerror)
            self._failing = True
