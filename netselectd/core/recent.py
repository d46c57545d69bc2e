"""Tables that stay small by forgetting what was touched longest ago."""

from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


def put_recent(table: dict[Key, Value], key: Key, value: Value, limit: int) -> None:
    table.pop(key, None)
    table[key] = value
    while len(table) > limit:
        del table[next(iter(table))]
