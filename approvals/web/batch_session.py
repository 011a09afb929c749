"""Keeps a person's latest batches in their session, so that each has an address to reload."""

import re
import secrets
from dataclasses import dataclass

from django.http import HttpRequest
from django.urls import reverse

MAX_BATCHES = 10
_SESSION_KEY = "counterfoil_batches"


@dataclass(frozen=True)
class Batch:
    key: str
    digests: dict[str, str]  # By plan ID.
    # Once it is decided: by plan ID, why a plan was not approved and the warnings that it had.
    obstacles: dict[str, tuple[str, list[dict[str, str]]]] | None = None

    @property
    def url(self) -> str:
        return f"{reverse('approvals:approve_several')}?batch={self.key}"


def key_for(request: HttpRequest) -> str:
    """Keep the key in the address, if there is one, so that the Back button finds the batch."""
    key = request.GET.get("batch", "")
    return key if re.fullmatch("[0-9a-f]{12}", key) else secrets.token_hex(6)


def load(request: HttpRequest) -> Batch | None:
    stored = request.session.get(_SESSION_KEY, {}).get(request.GET.get("batch"))
    return Batch(**stored) if stored else None


def save(request: HttpRequest, batch: Batch) -> Batch:
    batches = request.session.get(_SESSION_KEY, {}) | {batch.key: vars(batch)}
    request.session[_SESSION_KEY] = dict(list(batches.items())[-MAX_BATCHES:])
    return batch
