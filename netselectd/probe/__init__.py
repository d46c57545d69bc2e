"""Measuring links: throughput, liveness, portals and counters, and the server to measure against."""
