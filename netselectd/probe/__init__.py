"""Measuring links: throughput, liveness, portals and traffic, and a server to measure against."""
