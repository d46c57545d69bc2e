"""Links that die, links that only look dead, and what becomes of their connections."""

import socket

import pytest

from netselectd.lab import wait_for
from netselectd.lab.addresses import LOGIN_URL, SECOND_SERVER, SERVER_NAME
from netselectd.lab.network import IPV4, IPV6, Wire
from tests.daemon.support import PRIORITY, QUICK, becomes, handoffs, holds, settle, uses

TWO = [Wire("a"), Wire("b")]
# Checks aim at one address and traffic at the other, so that a firewall can tell them apart.
APART = f'health.targets = ["{SECOND_SERVER[IPV4]}"]\nhealth.portal_url = ""\n'


def drop(machine, hook, *rules):
    body = "; ".join(f"{rule} drop" for rule in rules)
    machine.nft(
        f"table inet t {{ chain {hook}_ {{ type filter hook {hook} priority 0; {body}; }}; }}"
    )


@pytest.mark.parametrize("fault", ["blackhole", "pull_cable", "portal", "remove_wire"])
def test_a_failed_link_is_left_by_the_host_and_its_lan(start, fault):
    lab, daemon = start(TWO, lan=True)
    lab.outage_meter()
    getattr(lab, fault)("a")
    for family in (IPV4, IPV6):
        uses(lab, "b", family=family)
        uses(lab, "b", family=family, origin=lab.lan)
    assert handoffs(daemon) == [("a", "b", "failure")]
    assert daemon.status()["paths"] == {"ipv4": "b", "ipv6": "b"}
    assert lab.client.attempt(f"getent ahostsv4 {SERVER_NAME}").returncode == 0


def test_a_link_that_fails_one_way_is_left_and_not_returned_to(start):
    lab, daemon = start([Wire("a", rate=10e6), Wire("b")], QUICK)
    lab.download().goodput(1)
    drop(lab.router("a"), "forward", "iif down0")
    uses(lab, "b")
    holds(lambda: daemon.status()["active"] == "b", 5)


def test_one_family_fails_over_alone(start):
    lab, daemon = start(TWO)
    lab.blackhole("a", IPV6)
    uses(lab, "b", family=IPV6)
    assert lab.link_in_use(IPV4) == "a"
    assert daemon.link("a")["up"] == {"ipv4": True, "ipv6": False}
    lab.restore("a")
    uses(lab, "a", family=IPV6)


def test_a_dead_wire_at_the_start_is_left(make_lab):
    lab = make_lab(TWO)
    lab.blackhole("a")
    daemon = lab.start_daemon(PRIORITY + f'health.portal_url = "http://{SERVER_NAME}/generate_204"')
    uses(lab, "b")
    becomes(daemon, "a", "no-internet")
    becomes(daemon, "b", "active")


def test_a_short_gap_ends_nothing_and_the_link_is_held_down(start):
    lab, daemon = start(TWO, lan=True)
    flows = [lab.flow(family, origin) for family in (IPV4, IPV6) for origin in (None, lab.lan)]
    lab.blackhole("a")
    uses(lab, "b")
    holds(lambda: all(flow.alive for flow in flows), 3)
    lab.restore("a")
    becomes(daemon, "a", "held-down")
    assert all(flow.answered(30) and lab.link_of(flow.seen_as) == "a" for flow in flows)
    uses(lab, "a")


def test_a_link_that_stays_down_has_its_own_flows_ended_and_no_others(start):
    lab, daemon = start(TWO, QUICK, lan=True)
    paths = [(family, origin) for family in (IPV4, IPV6) for origin in (None, lab.lan)]
    doomed = [lab.flow(*path) for path in paths]
    daemon.cli("use", "b")
    uses(lab, "b")
    innocent = [lab.flow(*path) for path in paths]

    lab.blackhole("a")
    wait_for(lambda: not any(flow.alive for flow in doomed), 60, "a's flows to end")
    assert all(flow.answered() for flow in innocent)


def test_when_every_link_looks_dead_nothing_moves_and_nothing_ends(start):
    lab, daemon = start(TWO, QUICK)
    flow = lab.flow()
    drop(lab.server, "input", "meta l4proto { icmp, tcp, udp }", "icmpv6 type echo-request")
    becomes(daemon, "a", "no-internet")
    becomes(daemon, "b", "no-internet")
    holds(lambda: flow.alive, 4)
    assert handoffs(daemon) == []
    lab.server.nft("delete table inet t")
    assert flow.answered(30)


@pytest.mark.parametrize("blocked", ["meta l4proto icmp", f"ip daddr {SECOND_SERVER[IPV4]}"])
def test_a_link_that_carries_traffic_is_not_dead(start, blocked):
    lab, daemon = start([Wire("a", rate=5e6), Wire("b")], APART + QUICK)
    download = lab.download()
    wait_for(lambda: daemon.link("a")["traffic_bps"] > 1e6)
    drop(lab.router("a"), "forward", blocked)
    holds(lambda: daemon.status()["active"] == "a", 6)
    assert download.alive


@pytest.mark.parametrize("where", ["this host", "upstream"])
def test_with_checks_blocked_unanswered_traffic_still_fails_over(make_lab, where):
    lab = make_lab(TWO)
    machine, hook = (lab.client, "output") if where == "this host" else (lab.server, "input")
    drop(machine, hook, f"ip daddr {SECOND_SERVER[IPV4]}")
    lab.outage_meter()
    daemon = lab.start_daemon(PRIORITY + APART)
    becomes(daemon, "a", "checks-blocked")
    becomes(daemon, "b", "checks-blocked")
    assert handoffs(daemon) == []

    lab.blackhole("a")
    uses(lab, "b")


def test_a_portal_is_no_sample_and_a_pin_lets_the_user_log_in(make_lab):
    lab = make_lab(TWO)
    lab.portal("a")
    daemon = lab.start_daemon()
    becomes(daemon, "a", "captive-portal")
    uses(lab, "b")
    assert (daemon.link("a")["portal_url"], daemon.link("a")["throughput_bps"]) == (LOGIN_URL, None)

    assert daemon.cli("use", "a", "--for", "5m").returncode == 0
    wait_for(lambda: daemon.status()["paths"]["ipv4"] == "a")
    page = lab.client.run(f"curl -si --max-time 10 http://{SERVER_NAME}/")
    assert LOGIN_URL in page
    lab.restore("a")
    becomes(daemon, "a", "pinned")


def test_a_pin_holds_yields_to_a_failure_and_runs_out(start):
    lab, daemon = start(TWO, QUICK)
    daemon.cli("use", "b")
    becomes(daemon, "b", "pinned")
    lab.blackhole("b")
    uses(lab, "a")
    lab.restore("b")
    uses(lab, "b")
    daemon.cli("auto")
    uses(lab, "a")

    daemon.cli("use", "b", "--for", "1s")
    wait_for(lambda: handoffs(daemon)[-2:] == [("a", "b", "pinned"), ("b", "a", "failback")])
    assert daemon.status()["pinned"] is None
    unknown = daemon.cli("use", "x")
    assert (unknown.returncode, "a, b" in unknown.stderr) == (1, True)


def test_voluntary_switches_break_no_connection(start):
    lab, daemon = start(TWO, lan=True)
    flows = [
        lab.flow(family, origin, kind)
        for family in (IPV4, IPV6)
        for origin in (None, lab.lan)
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM)
    ]
    for name in "babab":
        daemon.cli("use", name)
        uses(lab, name)
    assert all(flow.answered() and lab.link_of(flow.seen_as) == "a" for flow in flows)


def test_hard_failback_ends_the_flows_on_the_link_that_was_left(start):
    lab, daemon = start(TWO, QUICK + 'links.b.failback = "hard"')
    lab.blackhole("a")
    uses(lab, "b")
    flow = lab.flow()
    lab.restore("a")
    uses(lab, "a")
    wait_for(lambda: not flow.alive)
    settle(lab, daemon, "a")
