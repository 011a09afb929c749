"""The ledger in Django's admin, for looking things up. Nobody changes a record here."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from django.contrib import admin
from django.contrib.admin.views.main import SEARCH_VAR, ChangeList
from django.db.models import CharField, Exists, Model, OuterRef, QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.http import HttpRequest
from django.urls import NoReverseMatch, reverse

from effects import canonical, events, registry
from effects.models import Attempt, Event, Incident, Operation
from effects.text import visible
from effects.web.roles import Role, has_role

# Django counts, filters and searches a list by reading all of it, so a list starts with this many.
RECENT = 500
_EVENTS_PER_OPERATION = 5


class RecordsFilter(admin.SimpleListFilter):
    """Offers the choice that `ReadOnlyAdmin.get_queryset` follows."""

    title = parameter_name = "records"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("all", "All")]

    def choices(self, changelist: ChangeList) -> Iterator[Any]:
        default, *others = super().choices(changelist)
        yield from ({**default, "display": "Recent"}, *others)

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset


class RecentChangeList(ChangeList):
    def get_queryset(self, request: HttpRequest, exclude_parameters: Any = None) -> QuerySet[Any]:
        found: QuerySet[Any] = super().get_queryset(request, exclude_parameters)
        # In a subquery, a filter cannot lead SQLite to read all history through its own index.
        recent = self.root_queryset.filter(Exists(found.filter(pk=OuterRef("pk"))))
        return self.apply_select_related(recent).order_by(*found.query.order_by)

    def leaves_some_out(self) -> bool:
        older = self.model._default_manager.exclude(pk__in=self.root_queryset.values("pk"))
        return older.exists()


class ReadOnlyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """Open to staff who hold one of `roles`, and read-only for superusers too.

    Text fields named in `list_display` or `fields` show hidden characters as escapes.
    """

    roles = (Role.OPERATOR, Role.AUDITOR, Role.ADMIN)
    actions = None
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    change_list_template = "effects/admin_list.html"
    #: The indexed field that names the operation. A search for a whole ID finds older records too.
    id_field: str | None = None

    def recent_keys(self) -> Iterable[Any]:
        keys: QuerySet[Any, Any] = self.model._default_manager.values_list("pk", flat=True)
        return keys.order_by(*self.ordering or ["-pk"])[:RECENT]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        records = self._without_hidden(super().get_queryset(request), request)
        if not _lists_recent(request):
            return records
        keys = list(self.recent_keys())
        if self.id_field and (text := canonical.storable(request.GET.get(SEARCH_VAR, "").strip())):
            named = records.filter(**{f"{self.id_field}__in": [text, events.stream_of(text)]})
            keys += named.order_by().values_list("pk", flat=True)
        return records.filter(pk__in=keys)

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return RecentChangeList if _lists_recent(request) else ChangeList

    def get_list_filter(self, request: HttpRequest) -> list[Any]:
        return [RecordsFilter, *self.list_filter]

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

    def _without_hidden(self, records: QuerySet[Any], request: HttpRequest) -> QuerySet[Any]:
        prefix = events.OPERATION_PREFIX if self.id_field == "stream" else ""
        for guard in registry.guards.values() if self.id_field else ():
            if (hidden := guard.hidden_from(request.user)) is not None:
                keys = hidden.values(key=Concat(Value(prefix), "pk", output_field=TextField()))
                records = records.exclude(**{f"{self.id_field}__in": keys})
        return records

    def _shown(self, name: Any) -> Any:
        fields = {field.name: field for field in self.opts.concrete_fields}
        field = fields.get(name)
        if isinstance(field, CharField | TextField) and not field.choices:
            return _with_escapes(name, str(field.verbose_name))
        return name


def _lists_recent(request: HttpRequest) -> bool:
    view = request.resolver_match.url_name if request.resolver_match else None
    return str(view).endswith("_changelist") and request.GET.get("records") != "all"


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
    id_field = "id"

    def recent_keys(self) -> Iterable[str]:
        """Take those with recent events. An index of times would slow every operation down."""
        streams = Event.objects.order_by("-id").values_list("stream", flat=True)
        latest = dict.fromkeys(streams[: RECENT * _EVENTS_PER_OPERATION])
        return [each.removeprefix(events.OPERATION_PREFIX) for each in latest][:RECENT]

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
    id_field = "operation"


@admin.register(Event)
class EventAdmin(ReadOnlyAdmin):
    list_display = ["stream", "sequence", "type", "at"]
    list_filter = ["type", "at"]
    search_fields = ["stream", "=digest"]
    id_field = "stream"


@admin.register(Incident)
class IncidentAdmin(ReadOnlyAdmin):
    list_display = ["operation_id", "kind", "raised_at", "acknowledged_by"]
    list_filter = ["kind", ("acknowledged_at", admin.EmptyFieldListFilter)]
    search_fields = ["operation_id", "detail"]
    id_field = "operation_id"
