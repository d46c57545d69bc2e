"""An emulated Debian with the package installed, and what its user would see of the network."""

import json
import re
import time
from contextlib import contextmanager
from ipaddress import ip_network
from itertools import count

from netselectd.lab import wait_for
from netselectd.lab.addresses import ECHO_PORT, ENDLESS_PORT, IPV4, IPV6, SERVER, SERVER_NAME
from tests.rig.tree import debian_package, debian_tree, dependencies
from tests.service.guest import Guest
from tests.system.machine import PATIENCE, Machine

PACKAGES = "kmod linux-image-amd64 openvpn polkitd qemu-guest-agent socat udev wireguard-tools"
TROUBLE = "Traceback|not permitted|denied|Read-only|Watchdog|Failed with result|cannot "
BOTH_FAMILIES = {IPV4: True, IPV6: True}
# It has less time than the C library would wait for a dead name server.
LOOKUP = f"timeout 4 getent ahostsv4 {SERVER_NAME}"


def eventually(condition, what):
    """Rests between tries, as the guest has one slow processor for them and the daemon."""
    return wait_for(lambda: condition() or time.sleep(0.5), PATIENCE, what)


def at_server(family, port=ECHO_PORT):
    """The server's address as socat takes it."""
    return f"[{SERVER[family]}]:{port}" if family is IPV6 else f"{SERVER[family]}:{port}"


class System(Guest):
    def __init__(self, lab, packages, cards):
        package = debian_package()
        tree = debian_tree([*dependencies(package), *PACKAGES.split(), *packages])
        self.machine = Machine(lab, tree, cards)
        super().__init__(lab, self.machine, package)
        self._numbers = count()
        self._dhcp_servers = {}

    def serve_addresses(self, wire, *options, address=None):
        """Start DHCP and router advertisements on a wire, or restart them with other options."""
        if running := self._dhcp_servers.get(wire):
            running.terminate()
            running.wait()
        ipv4, ipv6 = (self.lab.addresses(wire, family) for family in (IPV4, IPV6))
        address = address or ipv4.client
        command = f"""
            dnsmasq --keep-in-foreground --conf-file=/dev/null --pid-file --log-facility=/dev/null
            --port=0 --interface=down0 --leasefile-ro --dhcp-authoritative --no-ping
            --dhcp-range={address},{address} --dhcp-option=option:dns-server,{ipv4.gateway}
            --dhcp-range={ip_network(ipv6.subnet).network_address},ra-only
        """
        self._dhcp_servers[wire] = self.lab.router(wire).popen([*command.split(), *options])

    def ask(self, command, **arguments):
        """Like the command line, without the seconds that Python takes to start here."""
        socat = "socat -t 30 - UNIX-CONNECT:/run/netselectd/control.sock,shut-none"
        reply = json.loads(self.run(socat, json.dumps({"command": command} | arguments) + "\n"))
        assert "error" not in reply
        return reply

    def link(self, name):
        return next((link for link in self.ask("status")["links"] if link["name"] == name), {})

    def wait_for_state(self, name, **wanted):
        eventually(lambda: wanted.items() <= self.link(name).items(), f"{name} to have {wanted}")

    def wait_until_usable(self, name):
        def usable():
            link = self.link(name)
            return link.get("reason") in ("slower", "standby") and link["up"] == BOTH_FAMILIES

        eventually(usable, f"{name} to stand by")

    def seen_as(self, family=IPV4):
        """The address that the server sees on a new connection. None if there is no answer."""
        echo = self.attempt(f"socat -t 3 - TCP:{at_server(family)},connect-timeout=2", "\n")
        return echo.stdout.strip() or None

    def wait_for_link(self, wire, families=(IPV4, IPV6)):
        def moved():
            return all(self.lab.link_of(self.seen_as(family)) == wire for family in families)

        eventually(moved, f"traffic on {wire}")

    def resolves(self):
        return SERVER[IPV4] in self.attempt(LOOKUP).stdout

    def measure(self, name, at_least):
        """A probe on a starved guest finds too little, and an idle daemon is slow to try again."""

        def measured():
            if not (known := (self.link(name).get("throughput_bps") or 0) >= at_least):
                self.attempt(f"netselectd probe {name}")
            return known

        eventually(measured, f"the rate of {name}")

    def wait_for_lookups(self):
        eventually(self.resolves, "a prompt lookup")

    @contextmanager
    def running(self, script):
        """Keep a shell script going in the guest."""
        job = Job(self, f"job{next(self._numbers)}")
        self.write({f"{job.path}.sh": script})
        output = f"--property=StandardOutput=truncate:{job.path}"
        self.run(f"systemd-run --collect --unit={job.unit} {output} bash {job.path}.sh")
        try:
            yield job
        finally:
            self.attempt(f"systemctl stop {job.unit}")

    @contextmanager
    def flow(self, family=IPV4):
        """One long-lived connection, which prints the address that the server sees."""
        script = f"""
            exec 3<> /dev/tcp/{SERVER[family]}/{ECHO_PORT}
            while echo >&3 && read -r sender <&3; do echo "$sender"; read -t 1 <&3; done
        """
        with self.running(script) as job:
            assert job.answered()
            yield job

    def download(self):
        return self.running(f"socat -u TCP:{at_server(IPV4, ENDLESS_PORT)} /dev/null")

    @contextmanager
    def configured(self, toml):
        """Depart from the default settings for a while."""
        self._reload(toml)
        try:
            yield
        finally:
            self._reload("")

    def _reload(self, toml):
        reloads = self.journal().count("reloaded")
        self.configure(toml)
        self.run("systemctl reload netselectd")
        eventually(lambda: self.journal().count("reloaded") > reloads, "the reload")

    def troubles(self):
        """Lines in the journal that tell of a crash, or of something that was refused."""
        return [line for line in self.journal().splitlines() if re.search(TROUBLE, line)]

    def report(self):
        script = """
            netselectd status; ip -brief address; ip rule; ip route show table all type unicast
            journalctl --boot --output=short-monotonic --lines=60 --unit=netselectd
            journalctl --boot --output=short-monotonic | grep -v qemu-ga | tail -40
        """
        return self.attempt(["sh", "-c", script]).stdout


class Job:
    def __init__(self, system, unit):
        self._system, self.unit, self.path = system, unit, f"/run/{unit}"

    @property
    def alive(self):
        return self._system.show("ActiveState", self.unit) == "active"

    def lines(self):
        return self._system.attempt(f"cat {self.path}").stdout.splitlines()

    def answered(self):
        """Whether it goes on printing, rather than ending."""
        enough = len(self.lines()) + 2
        eventually(lambda: len(self.lines()) >= enough or not self.alive, "an answer or the end")
        return len(self.lines()) >= enough
