"""A plan, set against what the host has at this moment."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from netselectd.core.links import Family
from netselectd.core.plan import Flows, Plan
from netselectd.kernel.survey import Link, Survey

FAILING = (Flows.WAIT, Flows.END, Flows.BLOCK)


@dataclass(frozen=True)
class Intent:
    survey: Survey
    plan: Plan
    # Former uplinks, with those of their addresses that may still carry connections.
    departed: Sequence[Link]
    chosen: Mapping[Family, Link]

    @classmethod
    def of(cls, survey: Survey, plan: Plan, departed: Sequence[Link]) -> "Intent":
        chosen = {
            family: link
            for link in survey.links
            for family in link.routes
            if plan.routes.get(family) == link.uplink.name
            and not _has_rival_gateway(survey, family)
        }
        return cls(survey, plan, departed, chosen)

    def flows(self, link: Link, family: Family) -> Flows:
        planned = self.plan.flows.get((link.uplink.name, family), Flows.KEEP)
        if planned in (Flows.KEEP, Flows.TRIM) and not link.uplink.carrier:
            return Flows.WAIT
        return planned

    def each(self, family: Family, *states: Flows) -> Iterator[Link]:
        return (link for link in self.survey.links if self.flows(link, family) in states)

    def refuge(self, link: Link, family: Family) -> Link | None:
        """Where what must leave this link can go."""
        chosen = self.chosen.get(family)
        return chosen if chosen and chosen.index != link.index else None

    def stands_down(self, family: Family) -> bool:
        return _has_rival_gateway(self.survey, family)


def _has_rival_gateway(survey: Survey, family: Family) -> bool:
    """Whether the host's best default route outranks another gateway on the same device.

    That is how traffic is sent to a VPN box on the local network. Its device is an uplink, so
    our rules could not tell its route from the ISP's.
    """
    best = survey.main_choice(family)
    if best is None or not survey.link_at(best.index):
        return False
    same_device = [r for r in survey.defaults if (r.family, r.index) == (family, best.index)]
    return any(r.gateway != best.gateway and r.metric > best.metric for r in same_device)
