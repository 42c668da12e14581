"""Carries a task's events from its worker to the thread that waits for it."""

import uuid
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import astuple
from functools import partial
from typing import Any
from weakref import WeakSet, WeakValueDictionary

import distributed

from reduce_svm.events import Delay, Event, FoldScored, SolveProgress, emit, is_heard, listening
from reduce_svm.runtime.compiling import announcing_compilation

# One topic for all fits: the scheduler bounds the events of a topic, but never forgets a topic.
_TOPIC = "reduce-svm"
_KINDS = {kind.__name__: kind for kind in (SolveProgress, Delay, FoldScored)}

_subscribed: WeakSet[Any] = WeakSet()
_relays: "WeakValueDictionary[str, Relay]" = WeakValueDictionary()


class Relay:
    def __init__(self, client: Any) -> None:
        self._address, self._batch = uuid.uuid4().hex, 0
        self.inbox: deque[tuple[int, Event]] = deque()
        _relays[self._address] = self
        if client not in _subscribed:
            _subscribed.add(client)
            client.subscribe_topic(_TOPIC, _receive)

    def sender(self, solves: bool = False) -> Callable[..., Any]:
        """What calls the functions of a new batch of tasks, on the workers.

        With `solves`, their `SolveProgress` is relayed too.
        """
        self._batch += 1
        return partial(_call_and_send, self._address, self._batch, solves, is_heard())

    def deliver(self) -> None:
        """Emit what has arrived. Of a solve, only the latest news of the latest batch counts."""
        progress = None
        while self.inbox:
            batch, event = self.inbox.popleft()
            if not isinstance(event, SolveProgress):
                emit(event)
            elif batch == self._batch:
                progress = event
        if progress:
            emit(progress)


def _call_and_send(
    address: str, batch: int, solves: bool, heard: bool, function: Callable[..., Any], *args: Any
) -> Any:
    worker = distributed.get_worker()

    def send(event: Event) -> None:
        if isinstance(event, Delay | FoldScored) or (solves and isinstance(event, SolveProgress)):
            worker.log_event(_TOPIC, (address, batch, type(event).__name__, *astuple(event)))

    with listening(send), announcing_compilation() if heard else nullcontext():
        return function(*args)


def _receive(event: tuple[float, Any]) -> None:
    _, (address, batch, kind, *values) = event
    if relay := _relays.get(address):
        relay.inbox.append((batch, _KINDS[kind](*values)))
