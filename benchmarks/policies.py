"""Scores on a folder of traces: `python -m benchmarks.policies FOLDER [policies|additions|tuning]`.

`policies` also measures the targets on generated days. `additions` takes each part of the default
policy away in turn. `tuning` chooses its constants with one source of traces left out at a time.
"""

import math
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from types import ModuleType
from unittest.mock import patch

from netselectd.core import budgets, estimates, exploration
from netselectd.core.engine_settings import EngineSettings
from netselectd.core.policies import block_ucb2
from netselectd.replay import player
from netselectd.replay.player import Rules, replay
from netselectd.replay.reading import read_trace
from netselectd.replay.scenarios import generate
from netselectd.replay.scoring import Comparison, Result

Changes = Mapping[tuple[ModuleType, str], float]
DEFAULT = EngineSettings()
DAY = 86400
HANDOFF_PRICE = 0.0004  # in tuning, the score that one handoff an hour is worth

ADDITIONS: dict[str, Changes] = {
    "nothing": {},
    "drift back to the usual rate": {(estimates, "RECOVERY"): 1e9},
    "weighing jitter": {
        (estimates, "TRAFFIC_JITTER_WEIGHT"): 0,
        (estimates, "PROBE_JITTER_WEIGHT"): 0,
    },
    "probes after the first": {(exploration, "FRESH"): math.inf},
    "the optimistic index": {(exploration, "SAMPLE_LIFE"): 1e12},
    "ending blocks early": {(block_ucb2, "PATIENCE"): 2},
    "patience": {(block_ucb2, "PATIENCE"): 0},
    "the margin for doubt": {(block_ucb2, "DOUBT_WEIGHT"): 0},
    "counting gains against usual rates": {(block_ucb2, "LEAN_TIMES"): 0},
    "saving probes for contenders": {(budgets, "RESERVE_PROBES"): 0},
    "riding out one empty second": {(player, "DOWN_AFTER"): 1},
}
TUNED = (
    (estimates, "SWING_LIFE"),
    (estimates, "TRAFFIC_JITTER_WEIGHT"),
    (exploration, "SAMPLE_LIFE"),
    (block_ucb2, "PATIENCE"),
    (block_ucb2, "DOUBT_WEIGHT"),
    (block_ucb2, "LEAN_TIMES"),
)


def measure(
    cases: Sequence[Comparison], settings: EngineSettings, rules: Rules, changes: Changes
) -> list[Result]:
    with ExitStack() as stack:
        for (module, name), value in changes.items():
            stack.enter_context(patch.object(module, name, value))
        return [case.result(replay(case.trace, settings, rules)) for case in cases]


def show(label: str, results: Sequence[Result]) -> None:
    scores = [result.score for result in results]
    handoffs = fmean(result.handoffs_per_hour for result in results)
    print(f"{label:40} {fmean(scores):.4f}  worst {min(scores):.3f}  {handoffs:5.1f} handoffs/h")


def policies(cases: Sequence[Comparison]) -> None:
    for seed in range(6):
        show(f"block-ucb2, seed {seed}", measure(cases, DEFAULT, Rules(seed), {}))
        capped = Rules(seed, probes_per_hour=60)
        show("  at 60 probes an hour", measure(cases, DEFAULT, capped, {}))
    for policy in ("block-ucb1", "ucb2", "priority"):
        show(policy, measure(cases, EngineSettings(policy=policy), Rules(), {}))
    show("best fixed link", [case.result(case.fixed) for case in cases])

    equal = generate("equal", {"a": lambda _: 50, "b": lambda _: 50}, DAY)
    started = time.process_time()
    run = replay(equal, DEFAULT, Rules())
    print(f"a day of two links replays in {time.process_time() - started:.1f} s")
    result = Comparison(equal, DEFAULT).result(run)
    print(f"equal links: {result.handoffs} handoffs, block ends {result.block_ends}")
    fall = generate("fall", {"a": lambda now: 50 if now < DAY else 2, "b": lambda _: 30}, DAY + 99)
    left = replay(fall, DEFAULT, Rules()).schedule.index(1, DAY) - DAY
    print(f"a collapse after a day is left in {left} s")


def additions(cases: Sequence[Comparison]) -> None:
    for name, changes in ADDITIONS.items():
        show(f"without {name}", measure(cases, DEFAULT, Rules(), changes))


def source(case: Comparison) -> str:
    """Composed scenarios share collections, so they are held out by the first of their links."""
    return case.trace.name.split("-")[1]


def tuning(cases: Sequence[Comparison]) -> None:
    """Each constant is set to two thirds, one or one and a half times its value, on its own."""
    grid = {
        key: {
            value: measure(cases, DEFAULT, Rules(), {key: value})
            for value in (factor * getattr(*key) for factor in (2 / 3, 1, 3 / 2))
        }
        for key in TUNED
    }
    held_out: list[Result] = []
    for left_out in sorted(set(map(source, cases))):
        merit = {
            key: {
                value: sum(
                    result.score - HANDOFF_PRICE * result.handoffs_per_hour
                    for case, result in zip(cases, results, strict=True)
                    if source(case) != left_out
                )
                for value, results in by_value.items()
            }
            for key, by_value in grid.items()
        }
        chosen = {key: max(by_value, key=by_value.__getitem__) for key, by_value in merit.items()}
        results = measure([c for c in cases if source(c) == left_out], DEFAULT, Rules(), chosen)
        show(f"left out: {left_out}", results)
        held_out += results
    show("all, each while left out", held_out)


if __name__ == "__main__":
    traces = [read_trace(path) for path in sorted(Path(sys.argv[1]).glob("*.csv"))]
    part = {"policies": policies, "additions": additions, "tuning": tuning}
    part[sys.argv[2] if sys.argv[2:] else "policies"]([Comparison(t, DEFAULT) for t in traces])
