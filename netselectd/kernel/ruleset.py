"""The nftables rules that carry out an intent. Devices go by index, so no name needs quoting."""

from collections.abc import Iterator

from netselectd.core.links import Family
from netselectd.core.plan import Flows
from netselectd.kernel.intent import FAILING, Intent
from netselectd.kernel.marks import OWN_MARK, RECHECK_MARK, ROUTED_MARK, pin_mark, reply_mark
from netselectd.kernel.survey import Link, sole_owners
from netselectd.kernel.tables import IP, Line, any_of, any_subnet, refuse

NFPROTO = {family: f"meta nfproto {family}" for family in Family}
ALWAYS_NEARBY = {
    Family.IPV4: "{ 169.254.0.0/16, 224.0.0.0/4, 255.255.255.255 }",
    Family.IPV6: "{ fe80::/10, ff00::/8 }",
}
# The first four bytes of WireGuard's messages.
WIREGUARD = "meta l4proto udp @th,64,32 { 0x01000000, 0x02000000, 0x03000000, 0x04000000 }"
OTHER_TUNNELS = "udp dport { 1194, 4500 }"  # OpenVPN, and IPsec through NAT
RECURSIVE_QUERY = "udp dport 53 @th,87,1 1"
RESET = "tcp flags & rst == rst"
SLOW_FLOW = "125 kbytes/second burst 128 kbytes"


def pin_rules(intent: Intent) -> Iterator[Line]:
    """A forwarded flow's NAT address names its link, so it needs no conntrack mark.

    Every forwarded packet meets these rules, so each starts with the test that most packets fail.
    """
    yield from _vouch_for_replies(intent)
    marks = set()
    for family, ip in IP.items():
        owners = {a: pin_mark(link.slot) for a, link in intent.survey.owners(family).items()}
        if not owners:
            continue
        marks |= set(owners.values())
        # A forwarder such as dnsmasq keeps its resolvers to itself, so we note where it asks.
        asked = f"{ip} saddr {any_of(owners)} meta mark != {OWN_MARK}"
        yield "output", f"{RECURSIVE_QUERY} {asked} update @resolvers_{family} {{ {ip} daddr }}"
        by_address = "map " + any_of(f"{address} : {mark:#x}" for address, mark in owners.items())
        for flow, side in (
            ("ct direction original ct status snat", "reply"),
            ("ct status dnat ct direction reply", "original"),
        ):
            mark = f"meta mark set ct {side} {ip} daddr {by_address}"
            yield "pin", f"{flow} {NFPROTO[family]} meta mark 0 {mark}"
    if ipv6 := [link.index for link in intent.survey.links if Family.IPV6 in link.routes]:
        # Whether a LAN is translated shows only in how its packets leave.
        untranslated = "ct status & (snat | dnat) == 0 ct state new,established"
        leaving = f"{untranslated} ip6 saddr 2000::/3 iif != 0 oif {any_of(ipv6)}"
        yield "learn", f"{leaving} update @routed {{ iif }}"
        yield "pin", f"meta mark 0 ip6 saddr 2000::/3 iif @routed meta mark set {ROUTED_MARK}"
        marks.add(ROUTED_MARK)
    yield from _recheck_routes(intent)
    if marks:
        yield "unpin", f"meta mark != 0 meta mark {any_of(marks)} meta mark set 0"


def _vouch_for_replies(intent: Intent) -> Iterator[Line]:
    """Tells firewalld's IPv6 reverse-path filter that a reply's way back is the link it came by.

    By itself the filter misjudges a NAT client's flow on a standby link. On kernels whose `fib`
    expression ignores `suppress_ifgroup`, it misjudges all but the main table's favourite link.
    """
    if links := intent.filtered:
        by_link = any_of(f"{link.index} : {reply_mark(link.slot):#x}" for link in links)
        replies = "meta nfproto ipv6 ct direction reply meta mark 0"
        yield "vouch", f"{replies} meta mark set iif map {by_link}"
        yield "pin", f"meta mark {any_of(reply_mark(link.slot) for link in links)} meta mark set 0"


def _recheck_routes(intent: Intent) -> Iterator[Line]:
    """An IPv6 socket keeps its route until that route's own table changes.

    One from our tables would not notice a VPN's routes arriving in main. Both of our nftables
    tables hold this, as one goes with the daemon and the other with `nft flush ruleset`.
    """
    if ipv6 := [link.index for link in intent.survey.links if Family.IPV6 in link.routes]:
        cached = f"meta nfproto ipv6 oif {any_of(ipv6)} meta l4proto {{ tcp, udp }}"
        yield "recheck", f"{cached} meta mark 0 meta mark set {RECHECK_MARK}"
        yield "rechecked", f"meta mark {RECHECK_MARK} meta mark set 0"


def guard_rules(intent: Intent) -> Iterator[Line]:
    yield from _recheck_routes(intent)
    for family in Family:
        for link in intent.survey.links:
            flows = intent.flows(link, family)
            if link.ips(family) and (refuge := intent.refuge(link, family)):
                if flows in (*FAILING, Flows.TRIM):
                    yield from _move_tunnels(intent, link, refuge, family)
                if flows in (Flows.END, Flows.BLOCK):
                    yield from _end_forwarded(intent, link, family)
            if flows is Flows.BLOCK:
                yield from _block(link, family)
            elif (link.uplink.name, family) in intent.plan.fenced:
                yield from _fence(link, family, drained=flows is Flows.END)
            if flows is Flows.TRIM:
                yield from _trim(link, family)
        yield from _hold_strays(intent, family)


def _hold_strays(intent: Intent, family: Family) -> Iterator[Line]:
    """Without carrier or route, a link's packets fall to another link, and would draw a reset.

    These rules are always there, as the kernel reroutes before we hear of it.
    """
    ip, links = IP[family], [*intent.survey.links, *intent.departed]
    owners = sole_owners(links, family)
    if not owners or len(links) < 2:
        return
    nearby = any_subnet(subnet for link in links for subnet in link.subnets(family))
    far = f"{ip} daddr != {nearby}"
    pairs = any_of(
        f"{address} . {other.index}"
        for address, owner in owners.items()
        for other in links
        if other is not owner
    )
    outgoing = f"ct direction original {NFPROTO[family]}"
    chain = f"stray_{family}"
    yield chain, "meta l4proto tcp drop"
    # A firewall's `flush ruleset` takes the pins for a moment. One stray would end the NAT mapping.
    working = [link.index for link in intent.each(family, Flows.KEEP)]
    if kept := [address for address, owner in owners.items() if owner.index in working]:
        yield chain, f"meta mark 0 ct reply {ip} daddr {any_of(kept)} drop"
    yield "forward", f"{outgoing} ct reply {ip} daddr . oif {pairs} {far} jump {chain}"
    stray = f"{ip} saddr . oif {pairs} meta l4proto tcp {far}"
    yield "output", f"{stray} ct direction original drop"
    # While a link works, a route of the user's may rightly send replies by another.
    failing = [*intent.each(family, *FAILING), *intent.departed]
    if addresses := [address for link in failing for address in link.ips(family)]:
        yield "output", f"{ip} saddr {any_of(addresses)} {stray} drop"


def _move_tunnels(intent: Intent, link: Link, refuge: Link, family: Family) -> Iterator[Line]:
    ip, uplinks = IP[family], any_of(other.index for other in intent.survey.links)
    far = f"{ip} daddr != {any_subnet(link.subnets(family))}"
    # WireGuard sticks to its source address until a reply arrives at another one.
    source = refuge.uplink.paths[family].source
    sent = f"{ip} saddr {any_of(link.ips(family))} {far} oif {uplinks} meta mark != {OWN_MARK}"
    yield "tunnels", f"{sent} {WIREGUARD} {ip} saddr set {source}"
    # For the rest of this hook, `oif` still names the old link.
    yield "output", f"oif {link.index} {ip} saddr {source} {WIREGUARD} accept"
    # Masquerading starts afresh when a flow changes device.
    for tunnel in (WIREGUARD, OTHER_TUNNELS):
        yield "release", f"{_pinned(link, family)} {tunnel} meta mark set 0"


def _pinned(link: Link, family: Family) -> str:
    return f"meta mark {pin_mark(link.slot)} {NFPROTO[family]} ct direction original"


def _end_forwarded(intent: Intent, link: Link, family: Family) -> Iterator[Line]:
    """Resets the client. Its own resets keep their link, so that the server stops too."""
    ip, addresses = IP[family], intent.survey.own_ips(link, family)
    if not addresses:
        return
    yield "release", f"{_pinned(link, family)} {RESET} accept"
    yield "release", f"{_pinned(link, family)} meta mark set 0"
    flow = f"{NFPROTO[family]} ct reply {ip} daddr {any_of(addresses)} ct status snat"
    moved = f"ct direction original oif != {link.index}"
    yield "forward", f"{flow} {moved} meta l4proto tcp reject with tcp reset"


def _user_traffic(chain: str, link: Link, family: Family, peer: str) -> Iterator[Line]:
    """Starts a chain with all that is not the user's traffic to or from the internet."""
    yield chain, f"meta mark {OWN_MARK} return"
    yield chain, f"{IP[family]} {peer} {ALWAYS_NEARBY[family]} return"
    if subnets := link.subnets(family):
        yield chain, f"{IP[family]} {peer} {any_subnet(subnets)} return"
    yield chain, "udp sport { 67, 68, 546, 547 } udp dport { 67, 68, 546, 547 } return"
    yield chain, "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } return"
    yield chain, f"{RESET} return"


def _divert(name: str, link: Link, family: Family, *, leaving: bool) -> tuple[str, list[Line]]:
    """A chain that sees the user's traffic on a link, one way, and the rules that lead to it."""
    way, device, peer = ("output", "oif", "daddr") if leaving else ("input", "iif", "saddr")
    chain = f"{name}_{way}_{family}_{link.slot}"
    jump = f"{device} {link.index} {NFPROTO[family]} jump {chain}"
    return chain, [*_user_traffic(chain, link, family, peer), (way, jump), ("forward", jump)]


def _block(link: Link, family: Family) -> Iterator[Line]:
    chain, lines = _divert("block", link, family, leaving=True)
    yield from lines
    yield from refuse(chain)
    chain, lines = _divert("block", link, family, leaving=False)
    yield from lines
    yield chain, "ct direction reply fib daddr type local return"  # the answers to our checks
    yield chain, "drop"


def _fence(link: Link, family: Family, *, drained: bool) -> Iterator[Line]:
    chain, lines = _divert("fence", link, family, leaving=True)
    yield from lines
    if drained:  # these cannot be ended by moving them, as they have nowhere to go
        yield from refuse(chain, "ct direction original")
        return
    # To conntrack, a connection that is older than itself looks new.
    yield chain, "tcp flags & (syn | ack) != syn return"
    yield from refuse(chain, "ct state new")


def _trim(link: Link, family: Family) -> Iterator[Line]:
    """Resets our end of a fast TCP flow, which then answers the far end's data with a reset."""
    for leaving, inbound in ((True, "reply"), (False, "original")):
        chain, lines = _divert("trim", link, family, leaving=leaving)
        yield from lines
        yield chain, f"ct direction {inbound} return"
        yield chain, f"update @rates {{ ct id limit rate over {SLOW_FLOW} }} add @fast {{ ct id }}"
        if leaving:
            yield from refuse(chain, "ct id @fast update @fast { ct id }")
        else:
            yield chain, "meta l4proto != tcp ct id @fast update @fast { ct id } reject"
