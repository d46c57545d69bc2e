"""Where messages wait for a slow reader, so that the daemon never does."""

import logging
from collections import deque
from typing import Generic, TypeVar

log = logging.getLogger(__name__)

MAX_WAITING = 100

Item = TypeVar("Item")


class Outbox(Generic[Item]):
    """A queue that drops its oldest item when full: the latest news is what counts."""

    def __init__(self, reader: str) -> None:
        self._reader = reader
        self._items: deque[Item] = deque(maxlen=MAX_WAITING)
        self._warned = False

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: Item) -> None:
        if len(self._items) == MAX_WAITING and not self._warned:
            log.warning("%s cannot keep up: dropping the oldest events", self._reader)
            self._warned = True
        self._items.append(item)

    def take(self) -> Item:
        if len(self._items) == 1:
            self._warned = False
        return self._items.popleft()

    def put_back(self, item: Item) -> None:
        if len(self._items) < MAX_WAITING:
            self._items.appendleft(item)
