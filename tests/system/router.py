"""A router under systemd-networkd and resolved: two DHCP uplinks, PPPoE, a firewall and a LAN.

The PPPoE provider runs in the guest too, in a namespace called `isp`, so the host needs no ppp.
"""

from netselectd.lab.addresses import IPV4, IPV6, LAN_GATEWAY, LAN_HOST, SERVER
from netselectd.lab.network import Wire
from netselectd.lab.traffic import seen_as
from tests.system.system import LOOKUP, System, eventually

WIRES = [Wire("slow", 4e6), Wire("fast", 30e6), Wire("dsl", 2e6, ipv6=False)]
PACKAGES = ["ppp", "pppoe", "systemd-resolved"]
FORWARDED_PORT = 8080

UPLINK = """
[Match]
Name={name}
[Network]
DHCP=ipv4
IPv6AcceptRA=yes
[DHCPv4]
RouteMetric={metric}
[IPv6AcceptRA]
RouteMetric={metric}
"""
LAN = f"""
[Match]
Name=lan0
[Network]
Address={LAN_GATEWAY[IPV4]}/28
Address={LAN_GATEWAY[IPV6]}/64
IPForward=yes
"""
FIREWALL = f"""
flush ruleset
table inet firewall {{
    chain input {{
        type filter hook input priority filter; policy drop
        ct state vmap {{ established : accept, related : accept, invalid : drop }}
        iifname {{ lo, lan0 }} accept
        icmpv6 type {{ nd-router-advert, nd-neighbor-solicit, nd-neighbor-advert }} accept
        udp dport 68 accept
    }}
    chain forward {{
        type filter hook forward priority filter; policy drop
        tcp flags syn tcp option maxseg size set rt mtu
        ct state vmap {{ established : accept, related : accept, invalid : drop }}
        iifname lan0 accept
        ct status dnat accept
    }}
    chain incoming {{
        type nat hook prerouting priority dstnat
        iifname != lan0 tcp dport {FORWARDED_PORT} dnat ip to {LAN_HOST[IPV4]}
    }}
    chain outgoing {{
        type nat hook postrouting priority srcnat
        iifname lan0 masquerade
    }}
}}
"""
PROVIDER = """
udevadm settle
ip netns add isp
ip link set dev to-dsl netns isp
ip link add name modem up type veth peer name line netns isp
ip netns exec isp sh -ec '
    ip link set dev line up
    ip link set dev to-dsl up
    ip address add {at.client}/28 dev to-dsl
    ip route add default via {at.gateway}
    sysctl -q net.ipv4.ip_forward=1
    nft "add table nat; add chain nat out {{ type nat hook postrouting priority 100; masquerade; }}"
    pppoe-server -I line -L 100.64.0.1 -R 100.64.0.2 -O /etc/ppp/provider.options
'
"""
PROVIDER_UNIT = """
[Service]
Type=forking
ExecStart=sh -e /etc/provider.sh
[Install]
WantedBy=multi-user.target
"""
DIAL_UNIT = """
[Unit]
After=provider.service
[Service]
ExecStart=pppd plugin pppoe.so nic-modem nodetach noauth noipdefault noipv6 usepeerdns ipparam dsl
SuccessExitStatus=5
[Install]
WantedBy=multi-user.target
"""
# pppd 2.4.9 adds no default route beside another, whatever its metric.
ADD_ROUTE = """#!/bin/sh
[ "$PPP_IPPARAM" != dsl ] || ip route add default dev "$PPP_IFACE" metric 300
"""


def _files(lab):
    dsl = lab.addresses("dsl")
    return {
        "etc/systemd/network/slow.network": UPLINK.format(name="slow", metric=100),
        "etc/systemd/network/fast.network": UPLINK.format(name="fast", metric=200),
        "etc/systemd/network/lan.network": LAN,
        "etc/systemd/resolved.conf.d/lan.conf": (
            f"[Resolve]\nDNSStubListenerExtra={LAN_GATEWAY[IPV4]}\n"
        ),
        "etc/resolv.conf": "nameserver 127.0.0.53\n",
        "etc/sysctl.d/strict.conf": "net.ipv4.conf.all.rp_filter=1\n",
        "etc/nftables.conf": FIREWALL,
        "etc/provider.sh": PROVIDER.format(at=dsl),
        "etc/ppp/ip-up.d/route": ADD_ROUTE,
        "etc/ppp/provider.options": f"noauth\nnoipv6\nms-dns {dsl.gateway}\n",
        "etc/systemd/system/provider.service": PROVIDER_UNIT,
        "etc/systemd/system/dial.service": DIAL_UNIT,
    }


class Router(System):
    def __init__(self, lab):
        cards = {"slow": "slow", "fast": "fast", "dsl": "to-dsl", "lan0": "lan0"}
        super().__init__(lab, PACKAGES, cards)

    def start(self):
        for wire in "slow", "fast":
            self.serve_addresses(wire)
        self.lab.lan.resolv_conf.write_text(f"nameserver {LAN_GATEWAY[IPV4]}\n")
        units = ["systemd-networkd", "systemd-resolved", "nftables", "provider", "dial"]
        self.machine.boot(_files(self.lab), units, self.package)
        self.wait_for_link("slow")
        eventually(lambda: "ppp0" in self.run("ip route show default"), "the ppp link")
        self.install()

    def seen_as(self, family=IPV4):
        """A router is judged by what its LAN gets."""
        return seen_as(self.lab.lan, family, timeout=2)

    def resolves(self):
        self.run("resolvectl flush-caches")
        return SERVER[IPV4] in self.lab.lan.attempt(LOOKUP).stdout

    def settle(self):
        """No faults and no pin, on the fast link, with the slow one standing by."""
        for wire in WIRES:
            self.lab.restore(wire.name)
            self.lab.set_rate(wire.name, wire.rate)
            self.machine.set_carrier(wire.name, True)
        self.run("systemctl start netselectd")
        self.ask("auto")
        self.measure("slow", at_least=2e6)
        self.measure("fast", at_least=12e6)
        self.wait_for_link("fast")
        self.wait_until_usable("slow")
