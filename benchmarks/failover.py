"""The outage that an application sees when a link fails, with the shipped settings."""

import argparse
import random
import socket
import statistics
import time
from collections.abc import Callable

from netselectd.lab import wait_for
from netselectd.lab.addresses import SERVER_NAME
from netselectd.lab.network import IPV4, IPV6, Lab, Wire

TIMED_LOOKUP = f"""
import socket, time
start = time.monotonic()
socket.getaddrinfo("{SERVER_NAME}", 80)
print(time.monotonic() - start)
"""
_RTMGRP_LINK = 1


def settled(lab: Lab) -> None:
    """Start the daemon, and wait until it has measured both links and kept to the faster."""
    daemon = lab.start_daemon()
    wait_for(lambda: all(daemon.link(name).get("throughput_bps") for name in "ab"))
    wait_for(lambda: lab.link_in_use() == lab.link_in_use(IPV6) == "a")


def outage(delay: float, fault: Callable[[Lab], None], family=IPV4, behind_nat=False) -> float:
    with Lab([Wire("a", 50e6, delay=delay), Wire("b", 20e6, delay=delay)], lan=True) as lab:
        settled(lab)
        meter = lab.outage_meter(family, lab.lan if behind_nat else None)
        time.sleep(1.5 + random.random())
        fault(lab)
        wait_for(lambda: lab.link_of(meter.answers[-1][1]) == "b")
        return meter.longest_gap


def after_carrier_event(delay: float) -> float:
    with Lab([Wire("a", 50e6, delay=delay), Wire("b", 20e6, delay=delay)]) as lab:
        settled(lab)
        meter = lab.outage_meter()
        time.sleep(1.5 + random.random())
        with lab.client.entered():
            events = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        with events:
            events.bind((0, _RTMGRP_LINK))
            lab.router("a").popen(["ip", "link", "set", "dev", "down0", "down"])
            events.recv(65536)
            event_at = time.monotonic()
        wait_for(lambda: lab.link_of(meter.answers[-1][1]) == "b")
        return next(at for at, seen in meter.answers if lab.link_of(seen) == "b") - event_at


def lookup(delay: float) -> float:
    with Lab([Wire("a", 50e6, delay=delay), Wire("b", 20e6, delay=delay)]) as lab:
        settled(lab)
        meter = lab.outage_meter()
        time.sleep(1)
        lab.blackhole("a")
        wait_for(lambda: lab.link_of(meter.answers[-1][1]) == "b")
        return float(lab.client.run(["python3", "-S", "-c", TIMED_LOOKUP]))


CASES: dict[str, Callable[[float], float]] = {
    "silent failure": lambda delay: outage(delay, lambda lab: lab.blackhole("a")),
    "the same, IPv6": lambda delay: outage(delay, lambda lab: lab.blackhole("a"), IPV6),
    "IPv6 alone fails": lambda delay: outage(delay, lambda lab: lab.blackhole("a", IPV6), IPV6),
    "LAN client": lambda delay: outage(delay, lambda lab: lab.blackhole("a"), behind_nat=True),
    "portal": lambda delay: outage(delay, lambda lab: lab.portal("a")),
    "cable, from the event": after_carrier_event,
    "name lookup after": lookup,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--delay", type=float, default=0, help="added round trip, in seconds")
    options = parser.parse_args()
    print(f"{'seconds':24}{'median':>8}{'least':>8}{'most':>8}")
    for name, case in CASES.items():
        times = [case(options.delay) for _ in range(options.runs)]
        print(f"{name:24}{statistics.median(times):8.3f}{min(times):8.3f}{max(times):8.3f}")


if __name__ == "__main__":
    main()
