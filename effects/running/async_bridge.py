"""Bridges the ledger, which blocks, to callers and handlers that run on an event loop."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from django.apps import apps
from django.db import connections

T = TypeVar("T")

# How soon a call notices that the loop on which it waits has been closed.
CLOSED_LOOP_SECONDS = 1

#: The event loop on which async handlers run, where the caller has one.
callers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar(
    "callers_loop", default=None
)


def call(function: Any, *args: object, **kwargs: object) -> Any:
    """Call a user's function, which may be async, and wait for its result."""
    result = function(*args, **kwargs)
    if not inspect.isawaitable(result):
        return result
    loop = callers_loop.get()
    try:
        if not (loop and loop.is_running()):
            return asyncio.run(_awaited(result))
        future = asyncio.run_coroutine_threadsafe(_awaited(result), loop)
        while not (future.done() or loop.is_closed()):
            wait([future], CLOSED_LOOP_SECONDS)
        if not future.done():
            raise RuntimeError("The event loop was closed during the call.")
        return future.result()
    except asyncio.CancelledError as error:
        raise RuntimeError("The call was cancelled.") from error


def blocking(work: Callable[[], T]) -> T:
    """Run `work`, in a new thread if this one has an event loop: Django refuses it the database."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return in_a_thread(work)
    return work()


def in_a_thread(work: Callable[[], T]) -> T:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(copy_context().run, _thread_main, None, work).result()


async def off_the_loop(work: Callable[[], T]) -> T:
    """Run `work` in a thread and await it. Cancelling stops the wait, not the work."""
    loop = asyncio.get_running_loop()
    # A thread of its own: in the loop's shared pool, waiting calls could starve a handler
    # that needs the pool itself.
    pool = ThreadPoolExecutor(1)
    try:
        return await loop.run_in_executor(pool, copy_context().run, _thread_main, loop, work)
    finally:
        pool.shutdown(wait=False)


def _thread_main(loop: asyncio.AbstractEventLoop | None, work: Callable[[], T]) -> T:
    callers_loop.set(loop)
    try:
        return work()
    finally:
        if apps.ready:
            connections.close_all()


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable
