"""Decisions only: time comes in as an argument, and actions go out as data."""
