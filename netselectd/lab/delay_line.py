"""Delay and jitter for kernels without netem: a tap that gives back each frame later.

Only the way to the server is delayed. TCP sees the same round trip, and a download costs
this program no more than its acknowledgements. Jitter never reorders, as on a radio link.
"""

import fcntl
import os
import random
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_TUNSETIFF = 0x400454CA
_IFF_TAP, _IFF_NO_PI = 0x0002, 0x1000


def open_tap(name: str) -> BinaryIO:
    tap = Path("/dev/net/tun").open("r+b", buffering=0)  # noqa: SIM115
    fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _IFF_TAP | _IFF_NO_PI))
    return tap


def relay(tap: int) -> None:
    """Each line of input sets the delay and the jitter, and is acknowledged with a line."""
    os.set_blocking(tap, False)
    held: deque[tuple[float, bytes]] = deque()
    chance = random.Random(0)
    delay = jitter = 0.0
    while True:
        patience = max(0, held[0][0] - time.monotonic()) if held else None
        ready, _, _ = select.select([tap, sys.stdin], [], [], patience)
        if sys.stdin in ready:
            delay, jitter = map(float, input().split())
            print(flush=True)
        now = time.monotonic()
        if tap in ready:
            with suppress(BlockingIOError):
                while frame := os.read(tap, 2**16):
                    held.append((now + delay + chance.uniform(-jitter, jitter), frame))
        while held and held[0][0] <= now:
            os.write(tap, held.popleft()[1])


if __name__ == "__main__":
    with suppress(PermissionError):
        os.nice(-10)  # a busy machine should not add delay of its own
    relay(int(sys.argv[1]))
