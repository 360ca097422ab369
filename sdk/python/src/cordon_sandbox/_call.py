"""A call in progress. A transport's thread fills it, and threads or tasks wait on it."""

from __future__ import annotations

import base64
import copy
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from ._options import Request
from .errors import CordonError, _from_wire


class Call(ABC):
    def __init__(self, request: Request) -> None:
        self.request = request
        self.changed = threading.Condition()
        self.wakers: set[Callable[[], object]] = set()
        self.events: deque[tuple[str, Any]] = deque()
        self.withdrawn: set[str] = set()
        self.run_id = ""
        self.done = False
        self._result: Any = None
        self._error: CordonError | None = None

    @abstractmethod
    def steer(self, op: str, body: dict[str, Any] | None = None) -> None:
        """Sends cancel, signal, ack or answer. It does not block."""

    @abstractmethod
    def feed(self, data: bytes, end: bool) -> None:
        """Queues input. It does not block."""

    def is_fed(self) -> bool:
        return True

    def deliver(self, event: str, data: Any) -> None:
        if event == "result":
            self.finish(result=data)
        elif event == "error":
            self.finish(error=_from_wire(data))
        elif event == "accepted":
            self.run_id = data["id"]
        elif event == "withdrawn":
            self.withdrawn.add(data["id"])
        elif event in ("stdout", "stderr"):
            exact = base64.b64decode(data["base64"]) if data.get("base64") else data["text"].encode()
            self.events.append((event, exact))
        elif event in ("approval", "denial"):
            self.events.append((event, data))
        self.notify()

    def finish(self, result: Any = None, error: CordonError | None = None) -> None:
        with self.changed:
            if not self.done:
                self._result, self._error = result, error
                self.done = True
        self.notify()

    def notify(self) -> None:
        with self.changed:
            self.changed.notify_all()
            for wake in self.wakers:
                wake()

    def take(self) -> tuple[str, Any] | None:
        with self.changed:
            return self.events.popleft() if self.events else None

    def awaits_answer(self, approval_id: str) -> bool:
        return not self.done and approval_id not in self.withdrawn

    @property
    def failed(self) -> bool:
        return self._error is not None

    def outcome(self) -> Any:
        if self._error is not None:
            raise copy.copy(self._error)  # threads must not share a traceback
        return self._result


class Transport(Protocol):
    def connect(self) -> Call:
        """Returns a call that ends once the other side is known to work."""

    def start(self, request: Request) -> Call: ...

    def close(self) -> None:
        """Ends all calls, and blocks until they have ended."""
