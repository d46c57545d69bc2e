"""Makes the kernel look like an intent: routes first, then rules and filters, then old flows."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Coroutine, Sequence
from functools import cache, partial
from pathlib import Path

from netselectd.core.links import Family, Uplink
from netselectd.core.plan import Flows, Plan
from netselectd.kernel import layout
from netselectd.kernel.claims import Claims
from netselectd.kernel.datagrams import datagram_rules
from netselectd.kernel.departures import Departures
from netselectd.kernel.dns import Dns
from netselectd.kernel.firewall import Firewall
from netselectd.kernel.flows import end_flows
from netselectd.kernel.host_routes import HostRoutes
from netselectd.kernel.intent import Intent
from netselectd.kernel.main_table import MainTable
from netselectd.kernel.nft import Nft
from netselectd.kernel.reader import FAR_AWAY, Reader
from netselectd.kernel.resolver_trials import Trials
from netselectd.kernel.routing import Routing
from netselectd.kernel.ruleset import guard_rules, pin_rules
from netselectd.kernel.survey import Link, Survey, within
from netselectd.kernel.writer import Writer
from netselectd.probe.via import family_of

log = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY = 0.05, 30.0
RESOLVER_POLL = 5.0


class Steering:
    def __init__(
        self,
        runtime_dir: Path,
        main: MainTable,
        reader: Reader,
        writer: Writer,
        nft: Nft,
        spawn: Callable[[Coroutine[None, None, None]], asyncio.Task[None]],
        on_change: Callable[[], None],
    ) -> None:
        self.firewall = Firewall(nft)
        self._reader, self._writer, self._spawn = reader, writer, spawn
        self._routing = Routing(reader, writer)
        self._claims = Claims(runtime_dir, writer)
        self._departures = Departures()
        self._host_routes = HostRoutes(main, reader.rules())
        self._dns = Dns(Trials(spawn, on_change), self.firewall.resolvers_in_use)
        self._sweeps: dict[tuple[int, Family], asyncio.Task[None]] = {}
        self._standing_down: set[Family] = set()
        self._retry_after = 0.0
        self._on_change = on_change

    @property
    def devices(self) -> Collection[int]:
        """Those that we need to see in a survey, even if they have lost their routes."""
        return {*self._claims.devices, *self._departures.devices, *self._host_routes.devices}

    async def apply(
        self, survey: Survey, plan: Plan, uplinks: Sequence[Uplink], tunnelled: Collection[Family]
    ) -> float | None:
        """Returns when it must be called again, even if nothing changes."""
        now = time.monotonic()
        self._writer.failed = False
        departed = self._departures.former_links(survey, now)
        intent = Intent(survey, plan, departed, tunnelled, self.firewall.beside_firewalld())
        await self._steer(intent, uplinks)
        self._end_flows(intent)
        if vanished := self._departures.vanished_addresses(survey, now):
            self._spawn(end_flows(vanished, spares=lambda _: False, gone=True))
        self._report_rivals(survey)

        longer = min(self._retry_after * 2 or FIRST_RETRY, LAST_RETRY)
        self._retry_after = longer if self._writer.failed else 0
        retry_at = now + self._retry_after if self._writer.failed else None
        deadlines = [*self._departures.deadlines, self._routing.renew_at, retry_at]
        return min(filter(None, deadlines), default=None)

    async def watch_resolvers(self) -> None:
        """nftables does not announce what a packet adds to a set."""
        while True:
            await asyncio.sleep(RESOLVER_POLL - time.monotonic() % RESOLVER_POLL)
            if self._dns.has_news():
                self._on_change()

    async def _steer(self, intent: Intent, uplinks: Sequence[Uplink]) -> None:
        selector = layout.selector_routes(intent)
        await self._routing.select(selector)

        lookups = self._dns.arrange(intent, uplinks)
        detours = self._host_routes.detours(intent)
        families = [f for f in Family if any(f in link.routes for link in intent.survey.links)]
        installed = self._reader.rules()
        await self._routing.reconcile(
            installed,
            routes=selector + layout.link_routes(intent),
            block=[r for f in families for r in layout.block_rules(intent, f, lookups.slots)],
            entries=[
                r for f in families for r in layout.entry_rules(intent, f, installed, detours)
            ],
        )
        guards = [*lookups.lines, *guard_rules(intent), *datagram_rules(intent, detours)]
        self.firewall.reconcile(pin_rules(intent), guards)
        # Until a device is in our group, main's route through it wins. So that comes last.
        await self._claims.reconcile(intent.survey)

    def _report_rivals(self, survey: Survey) -> None:
        standing_down = set(filter(survey.has_rival_gateway, Family))
        for family in standing_down - self._standing_down:
            log.info("%s is left to the main table: a second gateway outranks the uplink's", family)
        self._standing_down = standing_down

    def _end_flows(self, intent: Intent) -> None:
        """Once, as a link enters the state, so that it can still accept connections."""
        earlier, self._sweeps = self._sweeps, {}
        for family in Family:
            for link in intent.each(family, Flows.END, Flows.BLOCK):
                key = link.index, family
                if key in earlier:
                    self._sweeps[key] = earlier.pop(key)
                elif ips := intent.survey.own_ips(link, family):
                    spares = cache(partial(self._is_nearby, intent.survey, link))
                    self._sweeps[key] = self._spawn(end_flows(ips, spares, gone=False))
        for sweep in earlier.values():  # the link is back, and its new flows must live
            sweep.cancel()

    def _is_nearby(self, survey: Survey, link: Link, peer: str) -> bool:
        """Whether a peer is on the link's own subnet, on the LAN or in a container."""
        family = family_of(peer)
        if within(peer, link.subnets(family)):
            return True
        way = self._reader.way_to(peer)
        return way not in (None, self._reader.way_to(FAR_AWAY[family])) and not survey.link_at(way)
