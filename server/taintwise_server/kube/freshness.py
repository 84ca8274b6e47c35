"""How current the copy of one resource is."""

import asyncio
import logging
from collections.abc import Callable

from taintwise_server.common.clock import monotonic

log = logging.getLogger(__name__)


class Freshness:
    def __init__(self, name: str, grace: float) -> None:
        self._name, self._grace = name, grace
        self.synced = asyncio.Event()  # the copy has been complete at least once
        self.tried = asyncio.Event()  # the first attempt has ended, well or badly
        self._known_at = self._fault_from = monotonic()
        self._trouble: str | None = "not listed yet"
        self._logged: str | None = None
        self.interruptions = 0  # even those that end within the grace period
        self.on_interruption: Callable[[str], None] = lambda _: None
        self.unapplied: dict[str, str] = {}  # by key, the changes that came but could not be applied yet

    @property
    def age(self) -> float:
        """Seconds since the copy was last known to be current, or else since we began."""
        return monotonic() - self._known_at

    @property
    def fault(self) -> str | None:
        """Why the copy may be out of date. Trouble that is younger than the grace is no fault."""
        if self.unapplied:
            return next(iter(self.unapplied.values()))
        return self._trouble if monotonic() >= self._fault_from else None

    @property
    def troubled(self) -> bool:
        return self._trouble is not None

    def heard(self) -> None:
        """A sign of life, which says nothing while we are still catching up."""
        if self._trouble is None:
            self._known_at = monotonic()

    def confirm(self) -> None:
        if self._logged:
            log.info("%s: up to date", self._name)
        self._trouble = self._logged = None
        self._known_at = monotonic()
        self.synced.set()
        self.tried.set()

    def recover(self) -> None:
        if self.troubled:
            self.confirm()

    def fall_behind(self, why: str) -> None:
        if self._trouble is None:
            self._fault_from = monotonic() + self._grace
            self.interruptions += 1
            self.on_interruption(why)
        self._trouble = why

    def fail(self, why: str, *, long_ago: bool = False) -> None:
        """`long_ago`: the trouble began well before it showed, so it gets no grace."""
        self.fall_behind(why)
        if long_ago:
            self._fault_from = monotonic()
        if why != self._logged:
            log.warning("%s: %s", self._name, why)
        self._logged = why
        self.tried.set()
