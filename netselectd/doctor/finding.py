"""One thing that `doctor` found, and what to do about it."""

from dataclasses import dataclass
from enum import IntEnum


class Severity(IntEnum):
    PROBLEM = 1  # the daemon cannot do its job
    WARNING = 2  # a link, a cap or some traffic may not work as expected
    NOTE = 3  # the daemon copes, but the user may wonder


@dataclass(frozen=True)
class Finding:
    severity: Severity
    what: str
    advice: str


def problem(what: str, advice: str) -> Finding:
    return Finding(Severity.PROBLEM, what, advice)


def warning(what: str, advice: str) -> Finding:
    return Finding(Severity.WARNING, what, advice)


def note(what: str, advice: str) -> Finding:
    return Finding(Severity.NOTE, what, advice)
