"""The sum of all shares by queue, namespace, resource and model, updated one reservation at a time."""

from dibs.model import Cache, amounts
from dibs.model.accounting.records import NOTHING, Key, Usage
from dibs.scheduling.accounting import shares
from dibs.scheduling.accounting.shares import Share


class Rates:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._shares: dict[str, Share] = {}
        self._sums: dict[Key, tuple[int, ...]] = {}  # in thousandths, so that they come back to exactly 0

    def keys(self) -> set[Key]:
        return set(self._sums)

    def of(self, key: Key) -> Usage:
        return Usage(*(each / amounts.ONE for each in self._sums[key])) if key in self._sums else NOTHING

    def update(self, uid: str) -> set[Key]:
        """Look at one reservation again, and return the keys whose rates may have changed."""
        old = self._shares.get(uid)
        new = shares.of(self._cache, uid, old)
        if new == old:
            return set()
        if new:
            self._shares[uid] = new
        else:
            del self._shares[uid]
        return {key for share, sign in ((old, -1), (new, 1)) if share for key in self._add(share, sign)}

    def _add(self, share: Share, sign: int) -> list[Key]:
        keys = [
            Key(*share.account, resource, share.model if "/" in resource else "")
            for resource in {**share.reserved, **share.outside, **share.borrowed}
        ]
        figures = [getattr(share, name) for name in Usage._fields]
        for key in keys:
            parts = zip(self._sums.pop(key, (0,) * len(figures)), figures, strict=True)
            if any(sums := tuple(before + sign * part.get(key.resource, 0) for before, part in parts)):
                self._sums[key] = sums
        return keys
