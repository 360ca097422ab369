"""How a task waits. _wait_sync.py has the same functions for a thread."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import Callable

from ._call import Call
from ._options import Approver
from .types import Approval


async def until(call: Call, ready: Callable[[], object], timeout: float | None = None) -> None:
    if timeout is not None:
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(until(call, ready), timeout)
        return
    loop = asyncio.get_running_loop()
    changed = asyncio.Event()

    def wake() -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(changed.set)

    with call.changed:
        call.wakers.add(wake)
    try:
        while not ready():
            await changed.wait()
            changed.clear()
    finally:
        with call.changed:
            call.wakers.discard(wake)


async def ask(call: Call, approver: Approver, approval: Approval) -> object:
    """Cancels the callback if the request stops waiting for it."""
    asking = asyncio.ensure_future(_answer(approver, approval))
    asking.add_done_callback(lambda _: call.notify())
    try:
        await until(call, lambda: asking.done() or not call.awaits_answer(approval.id))
        return asking.result() if asking.done() else False
    finally:
        asking.cancel()


async def _answer(approver: Approver, approval: Approval) -> object:
    if inspect.iscoroutinefunction(approver):
        return await approver(approval)
    answer = await asyncio.to_thread(approver, approval)  # it may wait for a person
    return await answer if inspect.isawaitable(answer) else answer


async def blocking(function: Callable[[], None]) -> None:
    await asyncio.to_thread(function)
