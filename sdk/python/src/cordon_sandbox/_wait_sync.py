"""How a thread waits. _wait_async.py has the same functions for a task."""

from __future__ import annotations

import inspect
from collections.abc import Callable

from ._call import Call
from ._options import Approver
from .types import Approval


def until(call: Call, ready: Callable[[], object], timeout: float | None = None) -> None:
    with call.changed:
        call.changed.wait_for(ready, timeout)


def ask(call: Call, approver: Approver, approval: Approval) -> object:
    answer = approver(approval)
    if inspect.iscoroutine(answer):
        answer.close()
        raise TypeError("an async on_approval needs an AsyncSandbox")
    return answer


def blocking(function: Callable[[], None]) -> None:
    function()
