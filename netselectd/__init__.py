"""Keeps a Linux laptop or router on its best uplink."""
