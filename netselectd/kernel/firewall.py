"""Keeps our two nftables tables equal to their rules."""

import logging
import re
from collections.abc import Iterable

from netselectd.core.links import Family
from netselectd.kernel.nft import GUARD_TABLE, PIN_TABLE, Nft, NftError, deletion
from netselectd.kernel.ruleset import Line, render

log = logging.getLogger(__name__)

OWNED = "flags owner;"


class Firewall:
    def __init__(self, nft: Nft) -> None:
        self._nft = nft
        self._written: dict[str, str] = {}

    def distrust_pins(self) -> None:
        self._written.pop(PIN_TABLE, None)

    def resolvers_in_use(self, family: Family) -> list[str]:
        """Where this host has lately sent queries through an uplink."""
        try:
            listing = self._nft.run(f"list set inet {PIN_TABLE} resolvers_{family}")
        except NftError:  # there is no uplink of that family yet
            return []
        return re.findall(r"([0-9a-f.:]+) (?:timeout \w+ )?expires", listing)

    def reconcile(self, pins: Iterable[Line], guards: Iterable[Line]) -> None:
        self._write(GUARD_TABLE, OWNED, render(guards))
        self._write(PIN_TABLE, "", render(pins))

    def _write(self, table: str, flags: str, content: str) -> None:
        if self._written.get(table) == content:
            return
        self._written[table] = content
        try:
            self._nft.run(f"{deletion(table, flags)}table inet {table} {{ {flags}\n{content}}}\n")
        except NftError as error:
            log.warning("nftables refused the table %s: %s", table, error)
            if content:  # yesterday's blocks must not stay in force
                self._write(table, flags, "")
                self._written[table] = content
