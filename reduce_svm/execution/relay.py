"""Carries a solve's progress from its worker to the thread that waits for it."""

import uuid
from collections.abc import Callable
from dataclasses import astuple
from functools import partial
from typing import Any
from weakref import WeakSet, WeakValueDictionary

import distributed

from reduce_svm.events import Event, SolveProgress, emit, listening

# One topic for all fits: the scheduler bounds the events of a topic, but never forgets a topic.
_TOPIC = "reduce-svm"

_subscribed: WeakSet[Any] = WeakSet()
_relays: "WeakValueDictionary[str, Relay]" = WeakValueDictionary()


class Relay:
    def __init__(self, client: Any) -> None:
        self._address = ""
        self.latest: dict[str, SolveProgress] = {}
        if client not in _subscribed:
            _subscribed.add(client)
            client.subscribe_topic(_TOPIC, _receive)

    def sender(self) -> Callable[..., Any]:
        """What calls a task's function on a worker. Late news of earlier tasks is dropped."""
        _relays.pop(self._address, None)
        self._address = uuid.uuid4().hex
        _relays[self._address] = self
        return partial(_call_and_send, self._address)

    def deliver(self) -> None:
        if progress := self.latest.pop(self._address, None):
            emit(progress)


def _call_and_send(address: str, function: Callable[..., Any], *arguments: Any) -> Any:
    worker = distributed.get_worker()

    def send(event: Event) -> None:
        if isinstance(event, SolveProgress):
            worker.log_event(_TOPIC, (address, *astuple(event)))

    with listening(send):
        return function(*arguments)


def _receive(event: tuple[float, Any]) -> None:
    _, (address, *values) = event
    if relay := _relays.get(address):
        relay.latest = {address: SolveProgress(*values)}
