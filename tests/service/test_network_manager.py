"""The confined service beside the real NetworkManager."""

from netselectd.lab import wait_for


def test_a_profile_marked_as_metered_is_avoided_through_restarts(boot):
    guest = boot("network-manager")
    for name, metric in ("a", 100), ("b", 200):
        at = guest.lab.addresses(name)
        guest.run(f"nmcli device set {name} managed yes")
        guest.run(
            f"nmcli connection add type ethernet con-name wire-{name} ifname {name} "
            f"ipv4.method manual ipv4.addresses {at.client}/28 ipv4.gateway {at.gateway} "
            f"ipv4.dns {at.gateway} ipv4.route-metric {metric} ipv6.method disabled "
            f"connection.metered {'yes' if name == 'a' else 'unknown'}"
        )
        guest.run(f"nmcli connection up wire-{name}")
    guest.install()
    guest.wait_for_link("b")
    assert guest.link("a")["reason"] == "metered"
    assert not guest.link("a")["throughput_bps"], "it was probed before its cost was known"

    guest.run("systemctl restart NetworkManager")
    wait_for(lambda: guest.run("nmcli -g STATE device").split().count("connected") >= 2)
    assert guest.link("a")["reason"] == "metered"
    guest.run("nmcli device modify a connection.metered no")
    guest.run("nmcli device modify b connection.metered yes")
    guest.wait_for_link("a")
    wait_for(lambda: guest.link("b")["reason"] == "metered")
