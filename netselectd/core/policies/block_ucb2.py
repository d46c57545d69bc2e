"""The default policy."""

from collections.abc import Sequence

from netselectd.core.policies.base import Choice, Policy
from netselectd.core.snapshot import Cause


class BlockUcb2(Policy):
    _length = 2.0

    def choose(
        self, now: float, active: str | None, candidates: Sequence[str], cause: Cause
    ) -> Choice:
        if active in candidates and not self.beliefs[active].measured:
            return Choice(active, self._length)
        link = max(
            candidates, key=lambda n: self.beliefs[n].worth(now) * (1.08 if n == active else 1)
        )
        self._length = min(self.settings.max_block, 1.5 * self._length) if link == active else 2.0
        return Choice(link, self._length)

    def falls_short(self, now: float, active: str, candidates: Sequence[str]) -> bool:
        best = max(self.beliefs[link].worth(now) for link in candidates)
        return self.beliefs[active].measured and best > 1.6 * self.beliefs[active].worth(now)
