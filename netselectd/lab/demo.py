"""The demo's story: two identical hosts meet the same faults, and only one runs the daemon."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from netselectd.errors import UserError
from netselectd.lab.daemon import Daemon
from netselectd.lab.network import IPV6, Lab, Wire
from netselectd.lab.waiting import wait_for

WIRES = (Wire("eth0", rate=15e6), Wire("wlan0", rate=40e6), Wire("eth1", rate=6e6))
SCENE_SECONDS = 7.0
PATIENCE = 15.0  # for each choice; the story ends at the first wrong one


@dataclass(frozen=True)
class Scene:
    title: str
    story: str
    expected: str
    event: Callable[[Lab], None] = lambda lab: None


SCENES = (
    Scene(
        "start",
        "eth0 has 15 Mbit/s, wlan0 40 and eth1 6. Route metrics prefer eth0.",
        expected="wlan0",
    ),
    Scene(
        "slowdown",
        "wlan0 slows to 2 Mbit/s.",
        expected="eth0",
        event=lambda lab: lab.set_rate("wlan0", 2e6),
    ),
    Scene(
        "cable pulled",
        "The cable is pulled from eth0.",
        expected="eth1",
        event=lambda lab: lab.pull_cable("eth0"),
    ),
    Scene(
        "cable back",
        "The cable is back. eth0 must work for a while before it is trusted.",
        expected="eth0",
        event=lambda lab: lab.plug_cable("eth0"),
    ),
    Scene(
        "silent failure",
        "eth0 keeps its carrier, but its provider drops everything.",
        expected="eth1",
        event=lambda lab: lab.blackhole("eth0"),
    ),
)


@dataclass(frozen=True)
class Experience:
    """What a user on one host got during one scene."""

    goodput: float
    outage: float
    recovered: bool


class Demo:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._told = 0

    def play(self) -> list[tuple[Scene, list[Experience]]]:
        """Each scene, as felt with the daemon and with route metrics alone."""
        with Lab(WIRES) as steered, Lab(WIRES) as plain:
            daemon = steered.start_daemon()
            self._started = time.monotonic()
            results = [(SCENES[0], self._act(SCENES[0], steered, plain, daemon))]
            stream = steered.download(rate=200e3)
            wait_for(lambda: stream.received, PATIENCE, "a download to start")
            results.append((SCENES[1], self._act(SCENES[1], steered, plain, daemon)))
            before = stream.received
            wait_for(lambda: stream.received > before, PATIENCE, "the open download to go on")
            self._tell("  A download that was open on wlan0 is still running there.")
            stream.stop()
            results += [(scene, self._act(scene, steered, plain, daemon)) for scene in SCENES[2:]]
            if daemon.stop():
                raise UserError(f"the daemon did not stop cleanly: {daemon.log()}")
        return results

    def _act(self, scene: Scene, steered: Lab, plain: Lab, daemon: Daemon) -> list[Experience]:
        labs = steered, plain
        with ExitStack() as traffic:
            downloads = [traffic.enter_context(lab.download(renew=1.5)) for lab in labs]
            meters = [traffic.enter_context(lab.outage_meter()) for lab in labs]
            time.sleep(1)
            self._tell(scene.story)
            start, received = time.monotonic(), [download.received for download in downloads]
            for lab in labs:
                scene.event(lab)
            self._await_choice(scene.expected, steered, daemon)
            time.sleep(max(0, start + SCENE_SECONDS - time.monotonic()))
            end = time.monotonic()
            return [
                Experience(
                    8 * (download.received - before) / (end - start),
                    meter.longest_gap,
                    recovered=bool(meter.answers) and end - meter.answers[-1][0] < 1,
                )
                for download, meter, before in zip(downloads, meters, received, strict=True)
            ]

    def _await_choice(self, expected: str, lab: Lab, daemon: Daemon) -> None:
        def chosen() -> bool:
            status = daemon.status()
            handoffs = [handoff for handoff in status["recent_handoffs"] if handoff["source"]]
            for handoff in handoffs[self._told :]:
                self._tell(f"  -> {handoff['target']}: {handoff['why']}")
            self._told = len(handoffs)
            in_use = status["active"] == expected and (lab.link_in_use(), lab.link_in_use(IPV6))
            return in_use == (expected, expected)

        wait_for(chosen, PATIENCE, f"the daemon to choose {expected}")

    def _tell(self, line: str) -> None:
        self._say(f"{time.monotonic() - self._started:5.1f} s  {line}")
