"""The unit under a real systemd, installed from the package."""

import re
import socket
import subprocess
import time

import pytest

from netselectd.lab import wait_for
from netselectd.lab.network import IPV4, IPV6
from tests.service.guest import CONFIG, PREFER_B

NET_ADMIN_AND_NET_RAW = "0000000000003000"


@pytest.fixture
def guest(boot):
    guest = boot()
    guest.pristine = guest.lab.host_state()
    guest.install(PREFER_B)
    guest.wait_for_link("b")
    return guest


def test_it_runs_confined_and_says_how_it_stands(guest):
    assert guest.run("systemctl is-enabled netselectd") == "enabled"
    pid = guest.show("MainPID")
    assert guest.run(f"ps -o user:20= -p {pid}") == "netselectd"
    assert f"CapEff:\t{NET_ADMIN_AND_NET_RAW}" in guest.run(f"cat /proc/{pid}/status")
    guest.run("systemd-analyze security --threshold=25 netselectd")
    checked = guest.attempt("systemd-analyze verify netselectd.service netselectd-cleanup.service")
    assert (checked.returncode, checked.stderr) == (0, "")
    wait_for(lambda: "b active" in guest.show("StatusText"))
    assert "found uplink" in guest.run("journalctl --unit=netselectd --priority=info..info")
    assert not re.search(r"\d,\d{3} found uplink", guest.journal())  # it keeps the time itself
    assert "active" in guest.run("runuser -u nobody netselectd status")


def test_a_silent_failure_is_survived_inside_the_sandbox(guest):
    hook = 'hooks.on_switch = ["/usr/bin/cp", "-f", "/proc/self/status", "/var/lib/netselectd"]\n'
    guest.configure(PREFER_B + hook + 'health.down_after = "2s"')
    guest.run("systemctl restart netselectd")
    guest.wait_for_link("b")
    wait_for(lambda: guest.link("b")["throughput_bps"], what="a probe")
    stranded = guest.lab.flow()

    guest.lab.blackhole("b")
    guest.wait_for_link("a")
    wait_for(lambda: guest.lab.link_in_use(IPV6) == "a")
    wait_for(lambda: not stranded.answered() and not stranded.alive, what="its end")
    powerless = "CapEff:\t" + "0" * 16
    wait_for(lambda: powerless in guest.attempt("cat /var/lib/netselectd/status").stdout)
    guest.lab.restore("b")
    guest.wait_for_link("b")
    assert guest.show("NRestarts") == "0"
    assert not re.search("Traceback|not permitted|denied|Read-only", guest.journal())


def test_a_reload_takes_good_settings_and_survives_bad_ones(guest):
    pid = guest.show("MainPID")
    guest.configure("links.b.metered = true")
    guest.run("systemctl reload netselectd")
    guest.wait_for_link("a")

    guest.configure("links.b.meterd = true")
    assert guest.attempt("systemctl reload netselectd").returncode != 0
    wait_for(lambda: "meterd" in guest.journal() and guest.show("SubState") == "running")
    assert (guest.show("MainPID"), guest.link("b")["reason"]) == (pid, "metered")


def test_a_restart_an_upgrade_and_a_crash_drop_no_connection(guest):
    wait_for(lambda: guest.lab.link_in_use(IPV6) == "b")
    kinds = socket.SOCK_STREAM, socket.SOCK_DGRAM
    flows = [guest.lab.flow(family, kind=kind) for family in (IPV4, IPV6) for kind in kinds]
    monitor = guest.lab.client.popen(["ip", "monitor", "rule"], stdout=subprocess.PIPE, text=True)

    for interrupt in (
        lambda: guest.run("systemctl restart netselectd"),
        lambda: guest.container.install(guest.package),
        guest.kill,
    ):
        pid = guest.show("MainPID")
        interrupt()
        guest.wait_for_successor(pid)
        assert all(flow.answered() for flow in flows)
        assert {guest.lab.link_of(flow.seen_as) for flow in flows} == {"b"}

    monitor.terminate()
    assert "Deleted" not in monitor.communicate()[0]
    guest.run("systemctl stop netselectd")
    assert guest.lab.host_state() == guest.pristine
    guest.wait_until_cleaned_up()


def test_the_watchdog_spares_a_live_daemon_and_replaces_a_hung_one(guest):
    guest.override("[Service]\nWatchdogSec=5s\nLimitCORE=0\n")
    guest.run("systemctl restart netselectd")
    pid = guest.show("MainPID")
    time.sleep(6)
    assert guest.show("MainPID") == pid
    guest.kill("STOP")
    guest.wait_for_successor(pid)
    assert "Watchdog timeout" in guest.journal()


def test_a_crash_with_no_successor_is_cleaned_up(guest):
    guest.override("[Unit]\nStartLimitBurst=3\n")
    guest.write({CONFIG: "not toml"})
    guest.kill()
    guest.wait_until_cleaned_up()
    assert guest.show("ActiveState") == "failed"
    assert guest.lab.host_state() == guest.pristine


def test_a_stop_between_a_crash_and_its_restart_is_cleaned_up(guest):
    guest.override("[Service]\nRestartSec=1h\n")
    guest.kill()
    wait_for(lambda: guest.show("SubState") == "auto-restart")
    assert guest.lab.link_in_use(timeout=10) == "b"
    guest.run("systemctl stop netselectd")
    guest.wait_until_cleaned_up()
    assert guest.lab.host_state() == guest.pristine


def test_it_takes_over_from_a_daemon_that_root_ran_by_hand(guest):
    guest.run("systemctl stop netselectd")
    guest.wait_until_cleaned_up()
    guest.run("sh -c 'rm -f /run/netselectd/* /var/lib/netselectd/*'")
    guest.run("systemd-run --unit=by-hand --service-type=notify -p UMask=077 netselectd run")
    guest.wait_for_link("b")
    guest.run("systemctl kill --signal=USR2 by-hand")
    wait_for(lambda: guest.show("ActiveState", "by-hand") == "inactive")

    guest.run("systemctl start netselectd")
    guest.run("systemctl stop netselectd")
    assert "from zero" not in guest.journal()
    assert guest.lab.host_state() == guest.pristine
