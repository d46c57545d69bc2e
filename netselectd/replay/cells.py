"""Numbers, times and units, as they are written in a trace's cells."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

LARGEST = 1e15  # above any time or rate, and far from overflow when squared
_GROUPED = r"[1-9]\d{0,2}(?:%s\d{3})+"
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}


class Numbers:
    """Reads numbers with the decimal mark that the file as a whole shows."""

    def __init__(self, cells: Iterable[str]) -> None:
        self._mark = next(filter(None, map(_decimal_mark, cells)), None)
        mark, group = (",", "[. '\xa0\u202f]") if self._mark == "," else (r"\.", "[, '\xa0\u202f]")
        self._group = re.compile(group)
        self._form = re.compile(
            rf"\+?(?:(?:\d+|{_GROUPED % group})(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?"
        )

    def read(self, cell: str) -> float:
        if not self._form.fullmatch(cell):
            raise ValueError(
                f"{cell[:40]!r} is not a number of zero or more, "
                f"written like 12{self._mark or '.'}5"
            )
        if self._mark is None and "," in cell:
            raise ValueError(f"in {cell!r} the comma may mark decimals or thousands; use a point")
        value = float(self._group.sub("", cell).replace(",", "."))
        if value > LARGEST:
            raise ValueError(f"{cell[:40]!r} is too large")
        return value


def _decimal_mark(cell: str) -> str | None:
    """The mark, if this cell leaves no doubt."""
    match = re.fullmatch(r"[\d.,]*([.,])\d+(?:[eE][-+]?\d+)?", cell)
    if not match or re.fullmatch(_GROUPED % re.escape(match[1]), cell):
        return None
    return match[1]


def is_time(cell: str) -> bool:
    """Whether the cell is meant as a time, well written or not."""
    return re.fullmatch(r"[-+]?\d[\d.,:/ TZ+eE-]*(?:[AP]M|UTC)?", cell) is not None


def read_time(cell: str, numbers: Numbers, tick: float) -> float:
    """Seconds, from a count of `tick`s, a clock time or an ISO 8601 timestamp."""
    if clock := _CLOCK.fullmatch(cell):
        hours, minutes, seconds = clock.groups("0")
        return 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))
    if not re.search(r"[:/]|\d-", cell):
        return numbers.read(cell) * tick
    try:
        moment = datetime.fromisoformat(cell.removesuffix(" UTC"))
    except ValueError:
        raise ValueError(
            f"cannot read the time {cell[:40]!r}; write seconds, or 2025-01-31 18:00:00"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def time_unit(name: str) -> float:
    words = set(re.findall(r"[a-z]+", name.lower()))
    if words & {"ms", "millis", "milliseconds"}:
        return 0.001
    return 60.0 if words & {"min", "minute", "minutes"} else 1.0


def rate_unit(name: str) -> float:
    """Bit/s in one unit of a column, such as `lte (kbit/s)`. Mbit/s unless the name says."""
    match = re.search(r"(?<![A-Za-z])([kKmMgG]?)(bit/s|bps|b/s|B/s)\W*$", name)
    if not match:
        return 1e6
    return _PREFIXES[match[1].lower()] * (8 if match[2] == "B/s" else 1)
