"""Slow work off the event loop, which stops soon after its caller is cancelled."""

import asyncio
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

Result = TypeVar("Result")

_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


class Abandoned(BaseException):
    """Unwinds work that nobody waits for any more."""


async def perform(work: Callable[[], Result], *, slow: bool = True) -> Result:
    """The result of `work`, from a thread if it is slow. Its loops should call `stop_if_cancelled`."""
    if not slow:
        return work()
    cancelled = threading.Event()

    def run() -> Result:
        _cancelled.set(cancelled)
        return work()

    try:
        return await asyncio.to_thread(run)
    finally:
        cancelled.set()


async def complete(work: Callable[[], Result]) -> Result:
    """For work that must not be left half done: a cancelled caller waits for it, and is cancelled afterwards."""
    return await finish(asyncio.ensure_future(asyncio.to_thread(work)))


async def finish(task: asyncio.Future[Result]) -> Result:
    """The same, for a task."""
    try:
        return await asyncio.shield(task)
    finally:
        if not task.done():
            await asyncio.wait([task])


def stop_if_cancelled() -> None:
    cancelled = _cancelled.get()
    if cancelled is not None and cancelled.is_set():
        raise Abandoned
