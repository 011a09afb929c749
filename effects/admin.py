"""The ledger in Django's admin, for looking things up. Nobody changes a record here."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.db.models import CharField, Model, TextField
from django.http import HttpRequest
from django.urls import NoReverseMatch, reverse

from effects.models import Attempt, Event, Incident, Operation
from effects.text import visible
from effects.web.roles import Role, has_role


class ReadOnlyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """Open to staff who hold one of `roles`, and read-only for superusers too.

    Text fields named in `list_display` or `fields` show hidden characters as escapes.
    """

    roles = (Role.OPERATOR, Role.AUDITOR, Role.ADMIN)
    actions = None
    show_full_result_count = False

    def has_module_permission(self, request: HttpRequest) -> bool:
        return has_role(request.user, *self.roles)

    def has_view_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return has_role(request.user, *self.roles)

    def has_add_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission

    def get_list_display(self, request: HttpRequest) -> list[Any]:
        return [self._shown(name) for name in self.list_display]

    def get_fields(self, request: HttpRequest, obj: Model | None = None) -> list[Any]:
        names = self.fields or [field.name for field in self.opts.concrete_fields]
        return [self._shown(name) for name in names]

    def get_form(
        self, request: HttpRequest, obj: Model | None = None, change: bool = False, **kwargs: Any
    ) -> Any:
        return super().get_form(request, obj, change, **{**kwargs, "fields": []})

    def _shown(self, name: Any) -> Any:
        fields = {field.name: field for field in self.opts.concrete_fields}
        field = fields.get(name)
        if isinstance(field, CharField | TextField) and not field.choices:
            return _with_escapes(name, str(field.verbose_name))
        return name


def _with_escapes(name: str, label: str) -> Callable[[Model], str | None]:
    def show(record: Model) -> str | None:
        text = getattr(record, name)
        return text and visible(text, multiline=True)

    show.__name__ = name
    return admin.display(show, description=label, ordering=name)


@admin.register(Operation)
class OperationAdmin(ReadOnlyAdmin):
    list_display = ["id", "contract_name", "status", "attempt_count", "reason", "created_at"]
    list_filter = ["status", "contract_name", "created_at"]
    search_fields = ["id", "provider_key", "provider_operation_id"]
    ordering = ["-created_at"]

    def get_view_on_site_url(self, obj: Operation | None = None) -> str | None:
        try:
            return reverse("effects:operation", args=[obj.id]) if obj else None
        except NoReverseMatch:  # A host project need not include the desk.
            return None


@admin.register(Attempt)
class AttemptAdmin(ReadOnlyAdmin):
    list_display = ["operation", "number", "outcome", "cause", "absent", "started_at", "stopped_at"]
    list_filter = ["outcome", "absent", "started_at"]
    list_select_related = ["operation"]
    search_fields = ["operation__id", "sender"]


@admin.register(Event)
class EventAdmin(ReadOnlyAdmin):
    list_display = ["stream", "sequence", "type", "at"]
    list_filter = ["type", "at"]
    search_fields = ["stream", "=digest"]


@admin.register(Incident)
class IncidentAdmin(ReadOnlyAdmin):
    list_display = ["operation_id", "kind", "raised_at", "acknowledged_by"]
    list_filter = ["kind", ("acknowledged_at", admin.EmptyFieldListFilter)]
    search_fields = ["operation_id", "detail"]
