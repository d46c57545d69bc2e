"""A scenario to replay."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Trace:
    name: str
    links: tuple[str, ...]
    rows: Sequence[Sequence[float]]  # one a second, in bit/s; zero for a link that carries nothing
