"""A small internet in throwaway network namespaces, for the demo, tests and benchmarks."""

from netselectd.lab.waiting import wait_for

__all__ = ["wait_for"]
