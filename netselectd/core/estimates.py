"""What is believed about one link's capacity."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class LinkMemory:
    """What is worth keeping about a network between visits."""

    rate: float  # its usual capacity
    spread: float  # the standard deviation of its capacity, as a share of `rate`


class Belief:
    def __init__(self) -> None:
        self.measured = False
        self.discount = 1.0
        self.level = 0.0
        self.usual = 0.0
        self.spread = 0.3
        self.sampled_at = -math.inf
        self.probe_bytes: float | None = None

    def observe(self, rate: float, now: float) -> None:
        age = now - self.sampled_at
        self.level += (rate - self.level) * (1 - 0.5 * math.exp(-age / 5))
        self.usual += (rate - self.usual) * (1 - math.exp(-age / 100))
        self.measured, self.sampled_at = True, now

    def rate(self, now: float) -> float:
        return self.level

    def worth(self, now: float) -> float:
        return self.discount * self.rate(now)
