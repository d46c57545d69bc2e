"""Name lookups with a plain resolv.conf, and networks that want a login."""

import pytest

from netselectd.lab import wait_for
from netselectd.lab.addresses import LOGIN_URL, SERVER_NAME
from netselectd.lab.network import Wire
from tests.daemon.support import PRIORITY, QUICK, becomes, settle, uses
from tests.rig.lookups import ISP_RESOLVER, resolves, serve_only_a
from tests.situations.support import B_METERED, TWO, pin


@pytest.mark.parametrize("whose", ["the router's", "the provider's"])
def test_names_resolve_when_the_only_resolver_belongs_to_the_link_that_was_left(make_lab, whose):
    lab = make_lab(TWO, lan=True)
    serve_only_a(lab)
    resolver = lab.addresses("a").gateway if whose == "the router's" else ISP_RESOLVER
    assert resolves(lab.client, resolver)
    written = lab.client.resolv_conf.stat().st_mtime_ns
    daemon = lab.start_daemon(PRIORITY)
    settle(lab, daemon, "a")
    pin(daemon, "b")
    uses(lab, "b")
    assert lab.client.resolv_conf.stat().st_mtime_ns == written
    wait_for(lambda: resolves(lab.client, resolver))  # a far one shows only by its first query
    assert resolves(lab.lan, resolver)

    pin(daemon, "a")
    lab.blackhole("a")
    uses(lab, "b")
    wait_for(lambda: "dnat" in lab.client.run("nft list ruleset"))
    assert resolves(lab.client, resolver) and resolves(lab.lan, resolver)


def test_booting_with_the_resolver_behind_a_dead_wire(make_lab):
    lab = make_lab([Wire("a"), Wire("b", rate=10e6)])
    resolver = lab.addresses("a").gateway
    assert resolves(lab.client, resolver)
    lab.blackhole("a")
    daemon = lab.start_daemon(f"""
        probe.urls = ["http://{SERVER_NAME}/__down?bytes={{bytes}}"]
        health.portal_url = "http://{SERVER_NAME}/generate_204"
    """)
    uses(lab, "b")
    wait_for(lambda: daemon.link("b")["throughput_bps"], what="a probe by name")
    assert resolves(lab.client, resolver)


def test_with_only_a_portal_left_the_host_and_its_lan_can_log_in(start):
    lab, daemon = start(TWO, QUICK, lan=True)
    for machine in (lab.client, lab.lan):
        assert resolves(machine, lab.addresses("a").gateway)  # and from now on by no other
    lab.outage_meter()
    lab.portal("b")
    lab.blackhole("a")
    becomes(daemon, "b", "captive-portal")
    for machine in (lab.client, lab.lan):
        browse = f"curl -sL --max-time 3 http://{SERVER_NAME}/"
        wait_for(lambda m=machine, b=browse: m.attempt(b).stdout.startswith("Please log in"))
    assert LOGIN_URL in daemon.cli("status").stdout
    lab.restore("b")
    becomes(daemon, "b", "active")
    uses(lab, "b")


def test_a_modem_that_is_out_of_credit_is_passed_over(make_lab):
    lab = make_lab([*TWO, Wire("c")])
    daemon = lab.start_daemon(PRIORITY + B_METERED + "links.c.metered = true")
    settle(lab, daemon, "a")
    lab.portal("b")  # while it stands by, and is checked minutes apart
    lab.outage_meter()
    lab.pull_cable("a")
    uses(lab, "c")
    becomes(daemon, "b", "captive-portal")
