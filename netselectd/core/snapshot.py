"""The one read-only view that every observer gets. Its times are Unix times."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from netselectd.core.links import Family, Kind, Reason


class Cause(StrEnum):
    """Why traffic moved."""

    START = "start"  # there was no link before
    SCHEDULED = "scheduled"  # a block ran its planned length
    SHORTFALL = "shortfall"  # a block ended early, as a rival was doing much better
    FAILURE = "failure"
    FAILBACK = "failback"  # away from a metered link that is no longer needed or allowed
    PINNED = "pinned"


@dataclass(frozen=True)
class Handoff:
    time: float
    source: str | None
    target: str | None  # None when no link is left
    cause: Cause
    why: str  # one line for people, such as "wlan0 at 40 Mbit/s beats eth0 at 5 Mbit/s"


@dataclass(frozen=True)
class ReasonChanged:
    time: float
    link: str
    before: Reason | None  # None for a link that has just appeared
    after: Reason | None  # None for a link that is gone


@dataclass(frozen=True)
class FamilyChanged:
    time: float
    link: str
    family: Family
    before: str | None  # "up" or "down"; None if the link lacked the family, or was not yet checked
    after: str


Notice = Handoff | ReasonChanged | FamilyChanged


@dataclass(frozen=True)
class LinkSnapshot:
    name: str
    kind: Kind
    ssid: str | None
    reason: Reason
    up: Mapping[Family, bool]  # only the families that the link has
    metered: bool
    throughput_bps: float | None  # estimated capacity; None until measured
    traffic_bps: float  # what it is receiving now
    latency_seconds: float | None
    loss: float | None  # 0 to 1
    used_bytes: int  # both directions, in this billing period
    monthly_cap_bytes: int | None
    probe_bytes: Mapping[str, int]  # since the start, by kind: "throughput" and "health"
    portal_url: str | None  # where to log in; the network chose this text


@dataclass(frozen=True)
class BlockSnapshot:
    planned_seconds: float
    remaining_seconds: float


@dataclass(frozen=True)
class Moment:
    """One point of the last hour's history."""

    time: float
    active: str | None
    throughput_bps: Mapping[str, float]  # zero for a link that is down; unmeasured ones are absent


@dataclass(frozen=True)
class Snapshot:
    time: float
    policy: str
    dry_run: bool
    active: str | None
    # The device that the kernel really gives a new connection. A VPN shows up here.
    paths: Mapping[Family, str]
    pinned: str | None
    pinned_until: float | None
    block: BlockSnapshot | None  # None with no link, with a pin, or under `priority`
    links: tuple[LinkSnapshot, ...]
    handoff_counts: Mapping[tuple[str, str, Cause], int]  # from, to, cause
    block_ends: Mapping[str, int]  # "scheduled", "shortfall" and "failure"
    handoff_cost_seconds: float
    throughput_regret_seconds: float
    handoff_regret_seconds: float
    recent_handoffs: tuple[Handoff, ...]  # oldest first, at most 50
    history: tuple[Moment, ...]  # oldest first, 10 s or more apart
