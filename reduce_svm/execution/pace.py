"""How long a pass will still take."""

import time
from collections.abc import Callable


class Pace:
    """Extends the pace of the pieces that are done. A count that falls starts a new pass."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._done = clock, 0
        self._started = self._advanced = clock()

    def seconds_left(self, done: int, total: int, slots: int) -> float | None:
        """None until each of the `slots` can have ended a piece, and once the guess has run out."""
        now = self._clock()
        if done < self._done:
            self._started = self._advanced
        if done != self._done:
            self._done, self._advanced = done, now
        if done < slots:
            return None
        left = (self._advanced - self._started) * (total - done) / done - (now - self._advanced)
        return left if left > 0 else None
