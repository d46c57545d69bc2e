"""How fast the kernel part reacts, on a small host and a crowded one, and what its rules cost."""

import asyncio
import os
import socket
import statistics
import sys
import time
from contextlib import suppress

from netselectd.core.links import Family
from netselectd.core.plan import Flows, Plan
from netselectd.kernel.cleanup import cleanup
from netselectd.kernel.kernel import Kernel
from netselectd.kernel.layout import SELECTOR
from netselectd.kernel.writer import Writer
from netselectd.lab.addresses import SERVER
from netselectd.lab.network import IPV4, Lab, Wire

ROUTES, FLOWS, VETHS = 100_000, 50_000, 200
CHURN = f"""
while :; do
    for n in $(seq {VETHS}); do echo link add v$n up type veth peer name w$n; done | ip -batch -
    for n in $(seq {VETHS}); do ip link delete v$n; done
done
"""


def plan(link, **flows):
    states = {(name, family): state for name, state in flows.items() for family in Family}
    return Plan(dict.fromkeys(Family, link), states)


def report(label, seconds):
    times = sorted(1000 * value for value in seconds)
    p99 = times[int(0.99 * (len(times) - 1))]
    print(f"  {label}: median {statistics.median(times):.2f} ms, p99 {p99:.2f} ms")


class SelectorClock:
    """Notes when the kernel has acknowledged the last change to the selector table."""

    def __init__(self):
        put_route = Writer.put_route

        async def timed(writer, route, lifetime=None):
            await put_route(writer, route, lifetime)
            if route.table == SELECTOR:
                self.moved_at = time.perf_counter()

        Writer.put_route = timed


async def settle(kernel, wanted):
    with suppress(TimeoutError):
        while True:
            uplinks = (await kernel.read()).uplinks
            await kernel.apply(wanted, uplinks)
            await asyncio.wait_for(kernel.changed(), 0.1)
    return uplinks


async def switches(kernel, clock):
    uplinks, routed, finished = await settle(kernel, plan("a")), [], []
    for number in range(1000):
        start = time.perf_counter()
        await kernel.apply(plan("ba"[number % 2]), uplinks)
        routed.append(clock.moved_at - start)
        finished.append(time.perf_counter() - start)
    report("from apply() to both families' routes", routed)
    report("the whole of apply()", finished)


async def carrier_losses(lab, kernel, clock):
    routed, finished = [], []
    for _ in range(30):
        await settle(kernel, plan("a"))
        lab.pull_cable("a")
        start = time.perf_counter()
        await kernel.changed()
        await kernel.apply(plan("b", a=Flows.WAIT), (await kernel.read()).uplinks)
        routed.append(clock.moved_at - start)
        finished.append(time.perf_counter() - start)
        lab.plug_cable("a")
    report("from a carrier event to the routes", routed)
    report("from a carrier event to the filters", finished)


async def ending_flows(lab, kernel):
    uplinks = await settle(kernel, plan("a"))
    with lab.lan.open_socket(IPV4, socket.SOCK_DGRAM) as sender:
        lab.blackhole("a")
        for port in range(FLOWS):
            sender.sendto(b"", (SERVER[IPV4], 1024 + port))
    start, stalls = time.perf_counter(), []
    await kernel.apply(plan("b", a=Flows.END), uplinks)
    with open("/proc/thread-self/net/stat/nf_conntrack") as table:  # noqa: ASYNC230, PTH123
        while table.seek(0) or int(table.readlines()[1].split()[0], 16) > FLOWS / 100:
            before = time.perf_counter()
            await asyncio.sleep(0)
            stalls.append(time.perf_counter() - before)
    print(f"  {FLOWS} NAT flows purged in {time.perf_counter() - start:.2f} s")
    report("turns of the event loop meanwhile", stalls)
    lab.restore("a")


async def reactions(lab, clock, crowded):
    start = time.perf_counter()
    async with Kernel(lab.directory, admit=lambda *_: None, dry_run=False) as kernel:
        await kernel.apply(plan("a"), (await kernel.read()).uplinks)
        print(f"  from the start to the first plan in force: {time.perf_counter() - start:.2f} s")
        if crowded:
            await ending_flows(lab, kernel)
            lab.client.popen(["sh", "-c", CHURN])
        await switches(kernel, clock)
        await carrier_losses(lab, kernel, clock)


async def forwarding(lab):
    """One download, with the rules coming and going, so that drift hits both figures alike."""
    rates = {False: [], True: []}
    with lab.download(origin=lab.lan) as download:
        for steered in [False, True] * 200:
            async with Kernel(lab.directory, admit=lambda *_: None, dry_run=False) as kernel:
                if steered:
                    await kernel.apply(plan("b"), (await kernel.read()).uplinks)
                download.goodput(0.03)
                rates[steered].append(download.goodput(0.07))
            await cleanup(lab.directory)
    shares = [steered / bare for bare, steered in zip(*rates.values(), strict=True)]
    low, median, high = statistics.quantiles(shares)
    print(f"forwarding: {statistics.median(rates[False]) / 1e9:.1f} Gbit/s without our rules")
    print(f"  with them: median {median:.1%} of that, quartiles {low:.1%} and {high:.1%}")


def main(parts):
    clock = SelectorClock()
    for part in parts:
        if part == "forwarding":
            os.sched_setaffinity(0, {0})  # on one core the cost cannot hide
        names = "abcdefgh" if part == "crowded" else "abc"
        with Lab([Wire(name) for name in names], lan=True) as lab, lab.client.entered():
            if part == "forwarding":
                asyncio.run(forwarding(lab))
                continue
            print(f"{part}: {len(names)} uplinks")
            if part == "crowded":
                gateway = lab.addresses("a").gateway
                prefixes = (
                    f"{10 + (n >> 16)}.{n >> 8 & 255}.{n & 255}.0/24" for n in range(ROUTES)
                )
                lab.client.ip(*(f"route add {prefix} via {gateway}" for prefix in prefixes))
            asyncio.run(reactions(lab, clock, part == "crowded"))


if __name__ == "__main__":
    main(sys.argv[1:] or ["small", "crowded", "forwarding"])
