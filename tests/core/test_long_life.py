from tests.core.laptop import Laptop


def test_days_of_roaming_sleep_and_clock_jumps_keep_budgets_and_reactions():
    laptop = Laptop()
    days = [laptop.live_a_day() for _ in range(6)]
    assert max(day.failover_seconds for day in days) < 1
    assert max(day.collapse_seconds for day in days) < 10
    assert max(day.own_bytes - 0.02 * day.user_bytes for day in days) < 50e6
    assert 31 * sum(day.metered_bytes for day in days) / len(days) < 100e6
