"""Built-in scenarios, so that `simulate` is useful with no file."""

import math
import random
from collections.abc import Callable, Mapping

from netselectd.replay.trace import Trace

Shape = Callable[[int], float]  # Mbit/s, by second


def generate(
    name: str, shapes: Mapping[str, Shape], seconds: int, noise: float = 0.2, seed: int = 0
) -> Trace:
    """Links that follow their shapes, with fresh noise each second."""
    chance = random.Random(f"{name}/{seed}")
    rows = [
        [1e6 * shape(now) * max(0.02, chance.gauss(1, noise)) for shape in shapes.values()]
        for now in range(seconds)
    ]
    return Trace(name, tuple(shapes), rows)


def _wave(now: int, period: float) -> float:
    return (1 - math.cos(2 * math.pi * now / period)) / 2


def _train_wifi(now: int) -> float:
    return 45 if now < 300 else 0 if now < 600 else 3 + 22 * _wave(now, 700) ** 2


def _cellular(now: int) -> float:
    in_tunnel = now % 900 > 850
    return 0 if in_tunnel else 6 + 40 * _wave(now, 410)


_SHAPES: dict[str, tuple[int, dict[str, Shape]]] = {
    "stationary": (3600, {"slow": lambda _: 20, "fast": lambda _: 50, "middling": lambda _: 35}),
    "commute": (3600, {"wifi": _train_wifi, "cellular": _cellular}),
    "evening": (
        4 * 3600,
        {"cable": lambda now: 100 - 92 * _wave(now, 4 * 3600), "dsl": lambda _: 35},
    ),
    "flapping": (
        3600,
        {"fibre": lambda now: 0 if now % 240 > 200 else 90, "backup": lambda _: 25},
    ),
}
NAMES = tuple(_SHAPES)


def built_in(name: str) -> Trace:
    seconds, shapes = _SHAPES[name]
    return generate(name, shapes, seconds)
