"""The best that could have been done, known in hindsight."""

from netselectd.replay.trace import Trace


def best_schedule(trace: Trace) -> list[int]:
    """A link for each second, where the first second after a handoff delivers nothing."""
    totals = list(trace.rows[0])  # the most that can be delivered by ending on each link
    steps = []
    for row in trace.rows[1:]:
        best = max(totals)
        leader = totals.index(best)
        stayed = [total + rate for total, rate in zip(totals, row, strict=True)]
        steps.append([link if total >= best else leader for link, total in enumerate(stayed)])
        totals = [max(total, best) for total in stayed]
    schedule = [totals.index(max(totals))]
    for came_from in reversed(steps):
        schedule.append(came_from[schedule[-1]])
    return schedule[::-1]


def best_fixed_link(trace: Trace) -> list[int]:
    totals = [sum(column) for column in zip(*trace.rows, strict=True)]
    return [totals.index(max(totals))] * len(trace.rows)
