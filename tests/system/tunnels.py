"""Real VPNs between the guest and the lab's server, and a capture of what the uplinks carry."""

import re
import subprocess
from contextlib import contextmanager

from netselectd.lab.addresses import ECHO_PORT, IPV4, IPV6, SERVER
from tests.system.machine import tap_of
from tests.system.system import eventually

ENDPOINT, PORT = "198.51.100.20", 1194
SUBNET = {IPV4: "10.8.0.", IPV6: "fd08::"}
# Datagrams from a new socket each time and from a lasting one, and new TCP connections.
CHATTER = f"""
exec 2> /dev/null 4<> <(:)
rest() {{ ! read -t $1 <&4; }}  # starting `sleep` this often would keep the guest busy
for server in {" ".join(SERVER.values())}; do
    echo_port=$server/{ECHO_PORT}
    while rest 0.3; do echo >&3; echo > /dev/udp/$echo_port; done 3> /dev/udp/$echo_port &
    while rest 1; do echo > /dev/tcp/$echo_port; done &
done
wait
"""


class Tunnel:
    """Takes all of the guest's traffic into the device `vpn` while `unit` runs."""

    unit: str

    def __init__(self, system):
        self._system, self._server = system, system.lab.server

    def __enter__(self):
        self._server.ip(f"address replace {ENDPOINT} dev lo")
        self._process = self._serve()
        return self

    def __exit__(self, *_):
        self.down()
        self._process.terminate()
        self._process.wait()

    def up(self):
        self._system.run(f"systemctl start {self.unit}")
        eventually(self.carries_traffic, "traffic in the tunnel")

    def down(self):
        self._system.run(f"systemctl stop {self.unit}")

    def wait_until_on(self, wire, packets):
        def moved():
            sent = len(packets.outer(wire))
            return self.carries_traffic() and len(packets.outer(wire)) > sent + 4

        eventually(moved, f"the tunnel on {wire}")

    def carries_traffic(self):
        return all(
            (self._system.seen_as(family) or "").startswith(subnet)
            for family, subnet in SUBNET.items()
        )


class WireGuard(Tunnel):
    unit = "wg-quick@vpn"

    def _serve(self):
        server, directory = self._server, self._system.lab.directory
        server_key, client_key = (server.run("wg genkey").strip() for _ in range(2))
        process = server.popen(["wireguard-go", "--foreground", "vpn"], stderr=subprocess.DEVNULL)
        (directory / "wireguard.conf").write_text(f"""
            [Interface]
            PrivateKey = {server_key}
            ListenPort = {PORT}
            [Peer]
            PublicKey = {server.run("wg pubkey", client_key)}
            AllowedIPs = {SUBNET[IPV4]}2/32, {SUBNET[IPV6]}2/128
        """)
        configure = f"wg setconf vpn {directory}/wireguard.conf"
        eventually(lambda: not server.attempt(configure).returncode, "wireguard-go")
        server.ip(
            f"address add {SUBNET[IPV4]}1/24 dev vpn",
            f"address add {SUBNET[IPV6]}1/64 dev vpn",
            "link set dev vpn up",
        )
        client = f"""
            [Interface]
            PrivateKey = {client_key}
            Address = {SUBNET[IPV4]}2/24, {SUBNET[IPV6]}2/64
            [Peer]
            PublicKey = {server.run("wg pubkey", server_key)}
            Endpoint = {ENDPOINT}:{PORT}
            AllowedIPs = 0.0.0.0/0, ::/0
        """
        self._system.write({"/etc/wireguard/vpn.conf": client})
        return process


class OpenVpn(Tunnel):
    unit = "openvpn-client@vpn"

    def _serve(self):
        """With no keepalive it never reconnects, so one session must outlive every switch."""
        identity = self._server.run(
            "openssl req -x509 -newkey ed25519 -noenc -keyout - -subj /CN=lab"
        )
        fingerprint = self._server.run("openssl x509 -noout -fingerprint -sha256", identity)
        shared = (
            f"dev vpn\ndev-type tun\npeer-fingerprint {fingerprint.partition('=')[2]}"
            f"<cert>\n{identity}</cert>\n<key>\n{identity}</key>\n"
        )
        client = f"client\nremote {ENDPOINT} {PORT}\nnobind\n"
        self._system.write({"/etc/openvpn/client/vpn.conf": shared + client})
        settings = self._system.lab.directory / "openvpn.conf"
        settings.write_text(f"""{shared}
            local {ENDPOINT}
            port {PORT}
            dh none
            topology subnet
            server {SUBNET[IPV4]}0 255.255.255.0
            server-ipv6 {SUBNET[IPV6]}/64
            push "redirect-gateway def1 ipv6"
        """)
        return self._server.popen(["openvpn", "--config", settings], stdout=subprocess.DEVNULL)


class Capture:
    """The guest's packets as they leave it: those of the tunnel, and those that belong inside."""

    def __init__(self, path):
        self._path = path

    def outer(self, wire):
        return [line for line in self._on(wire) if f"> {ENDPOINT}.{PORT}:" in line]

    def inner(self, wire):
        return [line for line in self._on(wire) if f"> {ENDPOINT}.{PORT}:" not in line]

    def _on(self, wire):
        return re.findall(rf"^{tap_of(wire)} .*(?=\n)", self._path.read_text(), re.MULTILINE)


@contextmanager
def capture(lab):
    wanted = (
        f"inbound and (dst port {ECHO_PORT} or dst port {PORT}"
        f" or src net {SUBNET[IPV4]}0/24 or src net {SUBNET[IPV6]}/64)"
    )
    path = lab.directory / "capture.txt"
    command = ["tcpdump", "-i", "any", "-s", "128", "--immediate-mode", "-lnqt", wanted]
    with path.open("w") as output:
        tcpdump = lab.client.popen(command, stdout=output, stderr=subprocess.PIPE, text=True)
    assert any("listening" in line for line in tcpdump.stderr)
    try:
        yield Capture(path)
    finally:
        tcpdump.terminate()
        totals = tcpdump.communicate()[1]
    assert "\n0 packets dropped by kernel" in totals
