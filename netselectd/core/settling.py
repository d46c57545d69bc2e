"""When a download has shown what the link can carry, and whether the link was its limit.

A level rate alone proves little: slow start has level stretches, and a slow server is level for
ever. A full link also shows pressure. Packets queue or are lost, and arrive without a pause.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

SHORTEST_SPAN, SPAN_ROUND_TRIPS = 0.035, 0.8  # two spans in a row must agree
FEWEST_ARRIVALS = 4  # in a span
AGREEMENT = 0.12
LEAST_QUEUE = 0.002  # TCP timestamps tick in milliseconds
PAUSE_SHARE = 0.2  # a pause is typical if this share of the time goes in ones as long
PATIENCE, PATIENCE_ROUND_TRIPS = 1.0, 16  # for a rate that will not settle
STALL = 2.0


@dataclass(frozen=True)
class Reading:
    """A look at a download. Looks come every millisecond or two, whether or not data does."""

    at: float
    own: int  # bytes of the download that have arrived, with their headers
    total: int  # the same, with whatever else shares the link
    round_trip: float  # as the data sees it; a server's pauses lengthen it too
    out_of_order: int  # packets that came after a lost one


@dataclass(frozen=True)
class Verdict:
    rate: float
    saturated: bool  # if not, the rate is only a lower bound


class Settling:
    def __init__(self, idle_round_trip: float) -> None:
        self._idle_round_trip = idle_round_trip
        self._readings: list[Reading] = []
        self._arrivals: list[Reading] = []  # the readings at which the total had grown
        self._heard_at = 0.0

    def add(self, reading: Reading) -> Verdict | None:
        """Take a reading, and give a verdict if the download can stop."""
        previous = self._readings[-1] if self._readings else None
        self._readings.append(reading)
        heard = previous is None or reading.own > previous.own
        if heard:
            self._heard_at = reading.at
        if previous and reading.total <= previous.total:
            return None
        self._arrivals.append(reading)

        span = max(SHORTEST_SPAN, SPAN_ROUND_TRIPS * self._idle_round_trip)
        middle = self._span_before(len(self._arrivals) - 1, span)
        # The first arrival can hold a shaper's whole burst, so it only ever starts the clock.
        start = self._span_before(middle, span)
        if start < 0:
            return None
        first, between = self._arrivals[start], self._arrivals[middle]
        early, late = _rate(first, between), _rate(between, reading)
        if abs(late - early) <= AGREEMENT * late and self._pressed_since(first):
            return Verdict(_rate(first, reading), saturated=True)
        patience = max(PATIENCE, PATIENCE_ROUND_TRIPS * self._idle_round_trip)
        return self.conclude() if heard and reading.at - self._readings[0].at > patience else None

    @property
    def stalled(self) -> bool:
        silence = self._readings[-1].at - self._heard_at
        return silence > max(STALL, 3 * self._idle_round_trip)

    def conclude(self) -> Verdict | None:
        """The best that can be said of a download that has to end unsettled."""
        if len(self._arrivals) < 2:
            return None
        last = self._arrivals[-1]
        # The later half of the bytes is clear of most of slow start, and of a shaper's burst.
        half = (self._arrivals[0].total + last.total) / 2
        first = self._arrivals[bisect_right(self._arrivals, half, key=lambda r: r.total) - 1]
        lasted = last.at - first.at >= self._idle_round_trip
        return Verdict(_rate(first, last), saturated=lasted and self._pressed_since(first))

    def _span_before(self, end: int, span: float) -> int:
        """The index of the arrival that starts a span. Negative if there is not a whole one."""
        if end < 0:
            return end
        by_time = bisect_right(self._arrivals, self._arrivals[end].at - span, key=lambda r: r.at)
        return min(by_time - 1, end - FEWEST_ARRIVALS)

    def _pressed_since(self, first: Reading) -> bool:
        readings = self._readings[bisect_right(self._readings, first.at, key=lambda r: r.at) - 1 :]
        link_pause = _typical_pause(readings, lambda r: r.total)
        # A server that has more to send is never quiet for much longer than a round trip.
        if _typical_pause(readings, lambda r: r.own) > 1.5 * self._idle_round_trip + 2 * link_pause:
            return False
        queue = max(r.round_trip for r in readings) - self._idle_round_trip
        return queue > LEAST_QUEUE + 2 * link_pause or (
            readings[-1].out_of_order > first.out_of_order
            and link_pause < max(self._idle_round_trip, SHORTEST_SPAN) / 2
        )


def _rate(first: Reading, last: Reading) -> float:
    return 8 * (last.total - first.total) / (last.at - first.at)


def _typical_pause(readings: Sequence[Reading], count: Callable[[Reading], int]) -> float:
    """Only silence that was watched counts, so that being late to look is not taken for one."""
    runs = (list(run) for _, run in groupby(readings, count))
    pauses = sorted(run[-1].at - run[0].at for run in runs)
    unexplained = PAUSE_SHARE * (readings[-1].at - readings[0].at)
    while pauses:
        unexplained -= (pause := pauses.pop())
        if unexplained <= 0:
            return pause
    return 0.0
