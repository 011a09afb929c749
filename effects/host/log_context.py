"""Ties log records to the operation that they are about."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

from django.db import transaction

from effects.text import visible

logger = logging.getLogger("effects.status")

_operation_id: ContextVar[str | None] = ContextVar("operation_id", default=None)


@contextmanager
def about(operation_id: str | None) -> Iterator[None]:
    """Tag whatever is logged in this block, by a handler too, with the operation's ID."""
    token = _operation_id.set(operation_id)
    try:
        yield
    finally:
        _operation_id.reset(token)


def operation_of(record: logging.LogRecord) -> str | None:
    """Return the record's operation ID. Call this in the thread that made the record."""
    return getattr(record, "operation_id", None) or _operation_id.get()


def status_changes(changes: Iterable[tuple[str, str]]) -> None:
    """Log each (operation ID, new status) if the open transaction commits, and only then."""
    if logger.isEnabledFor(logging.INFO):
        transaction.on_commit(partial(_log, list(changes)), robust=True)


def _log(changes: list[tuple[str, str]]) -> None:
    for operation_id, status in changes:
        facts = {"operation_id": operation_id, "status": status}
        logger.info("%s is %s", visible(operation_id), status, extra=facts)
