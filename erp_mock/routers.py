"""Keeps the ERP in a database of its own, so no transaction can span it and the gateway."""

from typing import Any

from django.db.models import Model

APP_LABEL = "erp_mock"
DATABASE = "erp"


class ErpRouter:
    def db_for_read(self, model: type[Model], **hints: Any) -> str | None:
        return DATABASE if model._meta.app_label == APP_LABEL else None

    db_for_write = db_for_read

    def allow_migrate(self, db: str, app_label: str, **hints: Any) -> bool | None:
        if app_label == APP_LABEL:
            return db == DATABASE
        return False if db == DATABASE else None
