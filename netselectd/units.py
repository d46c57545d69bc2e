"""Rates, sizes and durations, read and written as people write them."""

import re
from collections.abc import Mapping

_PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_SIZES = {f"{prefix}b": factor for prefix, factor in _PREFIXES.items()} | {
    "kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40,
}  # fmt: skip
_RATES = {p + unit: f for p, f in _PREFIXES.items() for unit in ("bit/s", "bit", "bps", "b/s")}
_DURATIONS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def _parse(text: str, units: Mapping[str, float], example: str) -> float:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(\S+)\s*", text.lower())
    if not match or match[2] not in units:
        raise ValueError(f'write a number and a unit, such as "{example}"')
    return float(match[1]) * units[match[2]]


def parse_size(text: str) -> int:
    return round(_parse(text, _SIZES, "5 GB"))


def parse_rate(text: str) -> float:
    return _parse(text, _RATES, "10 Mbit/s")


def parse_duration(text: str) -> float:
    return _parse(text, _DURATIONS, "90s")


def _format(value: float, unit: str) -> str:
    for prefix in ("", "k", "M", "G"):
        if value < 999.5:
            return f"{value:.3g} {prefix}{unit}"
        value /= 1000
    return f"{value:.3g} T{unit}"


def format_size(size: float) -> str:
    return _format(size, "B")


def format_rate(rate: float) -> str:
    return _format(rate, "bit/s")


def format_duration(seconds: float) -> str:
    for unit in ("d", "h", "min"):
        if seconds >= 2 * _DURATIONS[unit]:
            return f"{seconds / _DURATIONS[unit]:.0f} {unit}"
    return f"{seconds * 1000:.3g} ms" if 0 < seconds < 1 else f"{seconds:.0f} s"
