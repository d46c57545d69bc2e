"""Moves from a healthy link with 2% loss and jitter, under a load that fills it and pauses."""

import argparse
import random
import time

from netselectd.lab import wait_for
from netselectd.lab.network import IPV4, IPV6, Lab, Wire


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    end = time.monotonic() + 60 * parser.parse_args().minutes
    chance = random.Random(0)
    with Lab([Wire("a", 8e6, delay=0.04, jitter=0.02, queue=0.2), Wire("b", 1e6)]) as lab:
        lab.set_loss("a", 0.02)
        daemon = lab.start_daemon()
        wait_for(lambda: daemon.link("a").get("throughput_bps"))
        while time.monotonic() < end:
            # The pauses are the harder part, as arriving traffic is proof of life.
            with lab.download(chance.choice((IPV4, IPV6)), renew=5):
                time.sleep(chance.uniform(10, 40))
            with lab.download(rate=100e3, renew=2):
                time.sleep(chance.uniform(1, 5))
        moves = [line for line in daemon.log().splitlines() if "from a" in line or "a is" in line]
    print(*moves, sep="\n")
    print("false failovers:", sum("(failure)" in line for line in moves))
    print("moves to the slow link for any reason:", sum("from a" in line for line in moves))


if __name__ == "__main__":
    main()
