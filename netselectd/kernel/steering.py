"""Makes the kernel look like an intent: routes first, then rules and filters, then old flows."""

from collections.abc import Callable, Collection, Coroutine, Sequence
from pathlib import Path

from netselectd.core.links import Family, Uplink
from netselectd.core.plan import Flows
from netselectd.kernel import layout
from netselectd.kernel.claims import Claims
from netselectd.kernel.dns import Dns
from netselectd.kernel.firewall import Firewall
from netselectd.kernel.flows import end_flows
from netselectd.kernel.intent import Intent
from netselectd.kernel.nft import Nft
from netselectd.kernel.reader import Reader
from netselectd.kernel.records import Route
from netselectd.kernel.resolver_trials import Trials
from netselectd.kernel.routing import Routing
from netselectd.kernel.ruleset import guard_rules, pin_rules
from netselectd.kernel.writer import Writer


class Steering:
    def __init__(
        self,
        runtime_dir: Path,
        reader: Reader,
        writer: Writer,
        nft: Nft,
        spawn: Callable[[Coroutine[None, None, None]], object],
        on_change: Callable[[], None],
    ) -> None:
        self.routing = Routing(reader, writer)
        self.claims = Claims(runtime_dir, writer)
        self.firewall = Firewall(nft)
        self._reader, self._spawn = reader, spawn
        self._dns = Dns(Trials(spawn, on_change))
        self._ending: set[str] = set()

    async def apply(
        self,
        intent: Intent,
        uplinks: Sequence[Uplink],
        lost_routes: Collection[Route],
        tunnelled: Collection[Family],
    ) -> None:
        selector = layout.selector_routes(intent)
        await self.routing.select(selector)

        lookups = self._dns.arrange(intent, uplinks, tunnelled)
        detours = layout.detoured_hosts(intent, lost_routes, tunnelled)
        installed = self._reader.rules()
        await self.routing.reconcile(
            installed,
            routes=selector + layout.link_routes(intent),
            block=[r for f in Family for r in layout.block_rules(intent, f, lookups.slots)],
            entries=[r for f in Family for r in layout.entry_rules(intent, f, installed, detours)],
        )
        self.firewall.reconcile(pin_rules(intent), [*lookups.lines, *guard_rules(intent)])
        # Until a device is in our group, main's route through it wins. So that comes last.
        await self.claims.reconcile(intent.survey)
        self._end_flows(intent)

    def end_flows_of(self, vanished: Collection[str]) -> None:
        if vanished:
            self._spawn(end_flows(vanished, nearby=(), gone=True))

    def _end_flows(self, intent: Intent) -> None:
        """Once, as a link enters the state, so that it can still accept connections."""
        ending = set()
        for family in Family:
            # An address that a working link has too does not tell whose flow it is.
            spared = {
                ip
                for link in intent.each(family, Flows.KEEP, Flows.WAIT, Flows.TRIM)
                for ip in link.ips(family)
            }
            for link in intent.each(family, Flows.END, Flows.BLOCK):
                ips = set(link.ips(family)) - spared
                ending |= ips
                if ips - self._ending:
                    self._spawn(end_flows(ips, link.subnets(family), gone=False))
        self._ending = ending
