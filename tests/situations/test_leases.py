"""DHCP clients and router advertisements change addresses and routes under the daemon."""

import socket
import struct
import subprocess
import time
from ipaddress import ip_address, ip_network

import pytest

from netselectd.lab import wait_for
from netselectd.lab.addresses import IPV4, IPV6
from netselectd.lab.network import Wire
from tests.daemon.support import PRIORITY, QUICK, handoffs, holds, settle, uses
from tests.rig.flows import UDP, links_of
from tests.situations.support import TWO, pin, record_hook, uplinks

ROUTER_ADVERTISEMENT, PREFIX_OPTION, ON_LINK_AND_AUTONOMOUS = 134, 3, 0xC0


def default_route(lab, name):
    return f"default via {lab.addresses(name).gateway} dev {name} metric {lab.router(name).metric}"


def renew_in_place(lab, name):
    address = f"{lab.addresses(name).client}/28 dev {name} valid_lft 3600 preferred_lft 3600"
    lab.client.ip(f"address replace {address}", f"route replace {default_route(lab, name)}")


def renew_by_flushing(lab, name):
    """As a DHCP client's script does, with a moment between the steps."""
    address = f"{lab.addresses(name).client}/28 dev {name}"
    with lab.client.popen(["ip", "-batch", "-"], stdin=subprocess.PIPE, text=True) as ip:
        print(f"address del {address}", file=ip.stdin, flush=True)
        time.sleep(0.15)
        print(f"address add {address}\nroute add {default_route(lab, name)}", file=ip.stdin)
    assert ip.returncode == 0


def advertise(lab, name, lifetime):
    router, prefix = lab.router(name), ip_network(lab.addresses(name, IPV6).subnet)
    message = struct.pack("!BBHBBHII", ROUTER_ADVERTISEMENT, 0, 0, 64, 0, lifetime, 0, 0)
    message += struct.pack("!BBBBIII", PREFIX_OPTION, 4, 64, ON_LINK_AND_AUTONOMOUS, 900, 900, 0)
    with (
        router.entered(),
        socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) as sock,
    ):
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
        all_nodes = ("ff02::1", 0, 0, socket.if_nametoindex("down0"))
        sock.sendto(message + prefix.network_address.packed, all_nodes)


def autoconfigure(lab, name):
    """Trades a wire's static IPv6 settings for those of a router advertisement."""
    at = lab.addresses(name, IPV6)
    lab.client.ip(f"route del default via {at.gateway}", f"address del {at.client}/64 dev {name}")
    advertise(lab, name, 900)
    wait_for(lambda: lab.client.run(f"ip -6 route show default dev {name}"))


@pytest.mark.parametrize("ipv6", [False, True])
@pytest.mark.parametrize("renew", [renew_in_place, renew_by_flushing])
def test_an_unchanged_renewal_moves_nothing_and_forgets_nothing(make_lab, renew, ipv6):
    lab = make_lab([Wire("a", rate=20e6, ipv6=ipv6), Wire("b", rate=5e6, ipv6=ipv6)])
    daemon = lab.start_daemon('engine.policy = "priority"')
    settle(lab, daemon, "a")
    wait_for(lambda: all(daemon.link(name)["throughput_bps"] for name in "ab"))
    flow = lab.flow()

    def learned():
        links = daemon.status()["links"]
        return [(link["throughput_bps"], link["probe_bytes"]["throughput"]) for link in links]

    before = learned()
    for name in "abab":
        renew(lab, name)
    holds(lambda: handoffs(daemon) == [], 1.5)
    assert (learned(), daemon.link("b")["reason"]) == (before, "slower")
    assert links_of(lab, [flow]) == {"a"}
    uses(lab, "a")


def test_a_lease_that_is_not_renewed_is_a_failure(start):
    lab, daemon = start([Wire("a", ipv6=False), Wire("m"), Wire("b")], "links.m.metered = true")
    flow = lab.flow()
    lab.client.run("ip -4 address flush dev a")
    uses(lab, "b")
    wait_for(lambda: not flow.alive and uplinks(daemon) == {"m", "b"})
    assert handoffs(daemon) == [("a", "b", "failure")]


def test_a_renewal_that_takes_the_best_metric_does_not_take_the_traffic(start):
    lab, daemon = start(TWO, 'engine.order = ["a"]')
    meter = lab.outage_meter()
    usurper = f"default via {lab.addresses('b').gateway} dev b"
    for _ in range(5):
        lab.client.ip(f"route add {usurper}")
        routes = lab.client.run("ip route")
        holds(lambda routes=routes: lab.client.run("ip route") == routes, 0.2)
        lab.client.ip(f"route del {usurper} metric 0")
    assert {lab.link_of(seen) for _, seen in meter.answers} == {"a"}
    assert handoffs(daemon) == []


@pytest.mark.parametrize("nat", ["masquerade", "snat"])
def test_a_new_address_frees_udp_from_its_old_mapping(start, nat):
    lab, _daemon = start(TWO, QUICK, lan=True)
    old = lab.addresses("a").client
    new = str(ip_address(old) + 5)

    def translate_to(address):
        if nat == "snat":
            lab.client.nft(f"insert rule inet lan outgoing oif a snat ip to {address}")

    translate_to(old)
    phone = lab.flow(origin=lab.lan, kind=UDP)
    assert links_of(lab, [phone]) == {"a"}
    lab.client.sysctl({"ipv4/conf/a/promote_secondaries": 1})
    lab.client.ip(f"address add {new}/28 dev a")
    translate_to(new)
    lab.client.ip(f"address del {old}/28 dev a")
    assert phone.answered(30) and lab.link_of(phone.seen_as) == "a"


def test_each_advertised_prefix_leaves_by_its_own_provider(make_lab):
    lab = make_lab(TWO)
    for name in "ab":
        lab.client.sysctl({f"ipv6/conf/{name}/use_tempaddr": 2})
        autoconfigure(lab, name)
    daemon = lab.start_daemon(PRIORITY)
    settle(lab, daemon, "a")
    flows = {}
    for name in "ba":
        pin(daemon, name)
        uses(lab, name, family=IPV6)
        flows[name] = lab.flow(IPV6)
    assert [links_of(lab, [flow]) for flow in flows.values()] == [{"b"}, {"a"}]
    for name in "ab":  # the routers count the foreign sources that they drop
        assert "ip6 saddr != " in (listing := lab.router(name).run("nft list table inet lab"))
        assert listing.count("counter packets 0 ") == 2


def test_an_advertised_route_is_followed_until_it_expires(make_lab):
    lab = make_lab(TWO)
    lab.client.sysctl({"ipv6/route/gc_interval": 1})  # or the kernel takes 30 s to say so
    autoconfigure(lab, "a")
    daemon = lab.start_daemon(PRIORITY + QUICK)
    settle(lab, daemon, "a")
    uses(lab, "a", family=IPV6)
    advertise(lab, "a", 1)
    uses(lab, "b", family=IPV6)
    assert lab.link_in_use(IPV4) == "a"
    advertise(lab, "a", 900)
    uses(lab, "a", family=IPV6)


def test_a_hook_hears_that_a_prefix_no_longer_routes(make_lab):
    lab = make_lab(TWO)
    hook, runs = record_hook(lab, "on_family", "LINK", "FAMILY", "AFTER")
    daemon = lab.start_daemon(PRIORITY + QUICK + hook)
    settle(lab, daemon, "a")
    lab.outage_meter(IPV6)
    lab.blackhole("a", IPV6)
    wait_for(lambda: runs()[-1:] == ["a ipv6 down"])
    assert "IPv6 on a is down" in daemon.log()
    lab.restore("a")
    wait_for(lambda: runs()[-1:] == ["a ipv6 up"])


def test_a_deprecated_or_tentative_address_is_not_checked_from(make_lab):
    lab = make_lab(TWO)
    lab.client.sysctl({"ipv6/conf/b/accept_dad": 1, "ipv6/conf/b/dad_transmits": 200})
    lab.client.ip(  # b's provider drops both
        "address add 2001:db8:ffff:1::2/64 dev b nodad preferred_lft 0",
        "address add 2001:db8:ffff:2::2/64 dev b",
    )
    daemon = lab.start_daemon(PRIORITY)
    settle(lab, daemon, "a")
    lab.pull_cable("a")
    uses(lab, "b", family=IPV6)
    assert daemon.link("b")["up"] == {"ipv4": True, "ipv6": True}
