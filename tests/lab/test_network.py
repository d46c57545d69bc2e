import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from netselectd.errors import UserError
from netselectd.lab import wait_for
from netselectd.lab.addresses import LOGIN_URL, PORTAL_URL, SERVER, SERVER_NAME
from netselectd.lab.network import IPV4, IPV6, Wire


def uses(lab, name, family=IPV4, origin=None):
    return wait_for(lambda: lab.link_in_use(family, origin) == name, 10)


def pings(lab, *options):
    return lab.client.attempt(["ping", "-c1", "-W1", *options]).returncode == 0


def test_the_host_and_its_lan_follow_route_metrics(make_lab):
    lab = make_lab([Wire("a", metric=200), Wire("b", metric=100, ipv6=False)], lan=True)
    for origin in (lab.client, lab.lan):
        assert uses(lab, "b", IPV4, origin)
        assert uses(lab, "a", IPV6, origin)
        assert SERVER[IPV4] in origin.run(f"getent ahostsv4 {SERVER_NAME}")
    assert {"a", "b", "lan0"} <= set(lab.client.run("ls /sys/class/net").split())


def test_a_router_serves_only_its_own_customers(make_lab):
    lab = make_lab([Wire("a"), Wire("b")])
    assert pings(lab, "-I", lab.addresses("a").client, SERVER[IPV4])
    assert not pings(lab, "-I", lab.addresses("b").client, SERVER[IPV4])


def test_faults_come_and_go(make_lab):
    lab = make_lab([Wire("a")])
    before = lab.host_state()
    lab.blackhole("a", IPV6)
    assert lab.link_in_use(IPV6) is None
    assert uses(lab, "a")
    lab.restore("a")

    lab.portal("a")
    assert lab.link_in_use() is None
    assert pings(lab, SERVER[IPV4])
    assert LOGIN_URL in lab.client.run(["curl", "-si", PORTAL_URL])
    lab.restore("a")

    lab.set_loss("a", 1)
    assert lab.link_in_use() is None
    lab.restore("a")

    lab.pull_cable("a")
    assert lab.link_in_use() is None
    lab.plug_cable("a")
    assert uses(lab, "a") and uses(lab, "a", IPV6)
    assert lab.host_state() == before


def test_wires_come_and_go_and_may_share_a_subnet(make_lab):
    lab = make_lab([Wire("a", delay=0.001), Wire("b", same_subnet_as="a", same_address=True)])
    assert lab.addresses("a").gateway == lab.addresses("b").gateway
    lab.remove_wire("a")
    assert uses(lab, "b") and uses(lab, "b", IPV6)
    lab.add_wire(Wire("c", metric=10, delay=0.001))
    with pytest.raises(UserError, match="its own name"):
        lab.add_wire(Wire("c"))


@pytest.mark.parametrize("family", [IPV4, IPV6])
def test_delay_lengthens_the_round_trip(make_lab, family):
    lab = make_lab([Wire("a", delay=0.06, jitter=0.01)])
    assert uses(lab, "a", family)
    summary = lab.client.run(["ping", "-c3", "-i0.1", SERVER[family]])
    assert float(summary.split(" = ")[1].split("/")[0]) >= 50


def test_a_download_follows_a_trace(make_lab):
    lab = make_lab([Wire("a", rate=50e6)])
    download = lab.download()
    wait_for(lambda: download.goodput(0.3) > 10e6)
    lab.play([{"a": 0}, {"a": 2e6}], step=0.1)
    wait_for(lambda: 1e6 < download.goodput(0.5) < 2.2e6)


def test_flows_and_the_meter_notice_an_outage(make_lab):
    lab = make_lab([Wire("a")])
    flows = [lab.flow(), lab.flow(IPV6, kind=socket.SOCK_DGRAM)]
    meter = lab.outage_meter()
    assert all(flow.answered() and lab.link_of(flow.seen_as) == "a" for flow in flows)
    lab.blackhole("a")
    time.sleep(0.3)
    assert not any(flow.answered(0.2) for flow in flows)
    lab.restore("a")
    assert all(flow.answered() for flow in flows)
    assert meter.longest_gap > 0.5


def test_nothing_survives_a_killed_lab(tmp_path):
    script = """
import time
from netselectd.lab.network import Lab, Wire
with Lab([Wire("a")]) as lab:
    print(lab.client.popen(["sleep", "600"]).pid, lab.server.pid, lab.router("a").pid, flush=True)
    time.sleep(600)
"""
    command = ["env", f"TMPDIR={tmp_path}", sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as owner:
        namespaces = [Path(f"/proc/{pid}/ns/net") for pid in owner.stdout.readline().split()]
        assert len(namespaces) == 3 and all(path.exists() for path in namespaces)
        owner.send_signal(signal.SIGKILL)
    wait_for(lambda: not any(path.exists() for path in namespaces))
