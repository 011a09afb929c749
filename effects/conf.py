"""The ledger's Django settings, with their defaults."""

from pathlib import Path
from typing import Any

from django.conf import settings as django_settings


class Settings:
    """The class holds the defaults. An instance reads `COUNTERFOIL_<NAME>` at each use."""

    HOME: Path | None = None
    WORKER_CONCURRENCY: int = 8
    # A sender renews its lease, so this is only how long a crash on another host goes unnoticed.
    LEASE_SECONDS: int = 30

    def __getattribute__(self, name: str) -> Any:
        try:
            return getattr(django_settings, f"COUNTERFOIL_{name}")
        except AttributeError:
            return super().__getattribute__(name)


settings = Settings()
