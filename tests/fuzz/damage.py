"""Seeded damage to good input. With FUZZ_EFFORT=20, every test tries twenty times as much."""

import copy
import json
import os
import random

EFFORT = int(os.environ.get("FUZZ_EFFORT", "1"))
ODD_BYTES = [
    *(bytes([byte]) for byte in b"\0\n\r\t \"'\\#=,.:;%-[]{}\xff\x80"),
    *(text.encode() for text in ("\ufeff", "\u2028", "\u00a0", "\u00b2", "\u0663", "\u201c")),
    *(b"-1", b"0", b"nan", b"inf", b"1e999", b"1e-320", b"9" * 30, b"9" * 400, b"9" * 5000),
    *(b'"""', b"\\ud800", b"\\u0000", b"[" * 2000, b"\r\n"),
]
ODD_VALUES = [
    *(None, True, "", "x", "a/b/c", "\0", "\ud800", "0001-01-01", "9999-12-31", [], {}, [[]]),
    *(0, -1, 0.5, 2**31, 2**64, 10**400, -(10**400), 1e-320, 1e200, 1e308, -1e308),
    *(float("nan"), float("inf")),
]


def draws(count):
    """The same generators on every run."""
    return (random.Random(seed) for seed in range(count * EFFORT))


def damaged(rng, good):
    """With a few pieces cut, repeated, overwritten or put in."""
    data = bytearray(good)
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randrange(len(data) + 1)
        end = start + rng.choice([0, 0, 1, 1, 4, 20, len(data)])
        elsewhere = rng.randrange(len(good))
        pieces = [b"", rng.randbytes(1), good[elsewhere : elsewhere + 30]]
        data[start:end] = rng.choice(pieces + rng.sample(ODD_BYTES, 3))
    return bytes(data)


def damaged_json(rng, good):
    """Mostly still JSON, with a key or a value that is wrong."""
    if rng.random() < 0.2:
        return damaged(rng, json.dumps(good).encode())
    document = copy.deepcopy(good)
    holder, key = rng.choice(list(_places(document)))
    odd = rng.choice(ODD_VALUES)
    if isinstance(holder, dict) and rng.random() < 0.25:
        holder[str(odd)] = holder.pop(key)
    else:
        holder[key] = odd
    return json.dumps(document).encode()


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from _places(value)
