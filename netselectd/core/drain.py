"""What becomes of the connections that are left behind on a link that costs money."""

import math

from netselectd.config import MeteredSettings
from netselectd.core.plan import Flows

TRIM_LEAD = 3.0  # a fast flow takes a moment to show as one, and must be gone by the deadline
ENDING_SECONDS = 30.0  # longer than WireGuard's usual keepalive, which is what moves its tunnel
IN_USE_BYTES = 100_000


class Drain:
    """KEEP for the grace period, TRIM while slow flows are spared, END, and then it is over."""

    def __init__(
        self, settings: MeteredSettings, now: float, *, grace: float, presumed: bool = False
    ) -> None:
        """A drain is `presumed` on a link that may have been in use before we saw it."""
        self._trim_at = now + max(0.0, grace - TRIM_LEAD)
        self._end_at = now + grace + settings.spare_for
        self._spare_bytes = settings.spare_bytes
        self._bytes_to_confirm = IN_USE_BYTES if presumed else 0

    @classmethod
    def at_once(cls, settings: MeteredSettings, now: float) -> "Drain":
        drain = cls(settings, now, grace=0)
        drain._end_at = now
        return drain

    def count(self, size: int, now: float) -> None:
        if now < self._trim_at:
            self._bytes_to_confirm -= size
        elif now > self._trim_at + TRIM_LEAD:
            self._spare_bytes -= size
            if self._spare_bytes < 0:
                self._end_at = min(self._end_at, now)

    def flows(self, now: float) -> Flows:
        if now < self._trim_at or self._bytes_to_confirm > 0:
            return Flows.KEEP
        if now < self._end_at:
            return Flows.TRIM
        return Flows.END if now < self._end_at + ENDING_SECONDS else Flows.KEEP

    def deadline(self, now: float) -> float:
        stages = (self._trim_at, self._end_at, self._end_at + ENDING_SECONDS)
        return min((at for at in stages if at > now), default=math.inf)
