"""Takes a snapshot of the selector."""

import math
from collections.abc import Mapping

from netselectd.core.link import Link
from netselectd.core.links import Family, Reason
from netselectd.core.selector import Selector
from netselectd.core.snapshot import BlockSnapshot, Cause, LinkSnapshot, Snapshot

_BLOCK_ENDS = (Cause.SCHEDULED, Cause.SHORTFALL, Cause.FAILURE)


def take_snapshot(
    selector: Selector, paths: Mapping[Family, str], now: float, unix_time: float, *, dry_run: bool
) -> Snapshot:
    engine, pin, chronicle = selector.engine, selector.pin, selector.chronicle
    block = None if selector.pin_holds(now) else engine.block
    return Snapshot(
        time=unix_time,
        policy=selector.config.engine.policy,
        dry_run=dry_run,
        active=engine.active,
        paths=dict(paths),
        pinned=pin.link if pin else None,
        pinned_until=unix_time + pin.until - now if pin and pin.until < math.inf else None,
        block=BlockSnapshot(block.length, max(0.0, block.end - now)) if block else None,
        links=tuple(_describe(selector, link, now, unix_time) for link in selector.links.values()),
        handoff_counts=dict(chronicle.counts),
        block_ends={cause.value: engine.block_ends[cause] for cause in _BLOCK_ENDS},
        handoff_cost_seconds=engine.regret.handoff_cost,
        throughput_regret_seconds=engine.regret.throughput,
        handoff_regret_seconds=engine.regret.handoff,
        recent_handoffs=tuple(chronicle.handoffs),
        history=tuple(chronicle.history),
    )


def _describe(selector: Selector, link: Link, now: float, unix_time: float) -> LinkSnapshot:
    return LinkSnapshot(
        name=link.name,
        kind=link.uplink.kind,
        ssid=link.uplink.ssid,
        reason=selector.chronicle.reasons.get(link.name, Reason.STANDBY),
        up={f: health.works and not link.portal.captive for f, health in link.health.items()},
        metered=link.metered,
        throughput_bps=selector.engine.estimate(link.name, now),
        traffic_bps=link.traffic.rate,
        latency_seconds=link.primary.round_trips.latency,
        loss=link.primary.round_trips.loss,
        used_bytes=selector.metering.used(link, unix_time),
        monthly_cap_bytes=link.settings.monthly_cap,
        probe_bytes=dict(link.own_bytes),
        portal_url=link.portal.login_url,
    )
