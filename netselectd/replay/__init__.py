"""Replays traces through the daemon's own engine, on virtual time."""
