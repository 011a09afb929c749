"""Read-only pages in Django's admin for plans, approvals, permits, policies and delegations."""

from collections.abc import Iterable

from django.contrib import admin

from approvals.models import Approval, Delegation, Permit, Plan, PolicyRevision
from effects.admin import RECENT, ReadOnlyAdmin


@admin.register(Plan)
class PlanAdmin(ReadOnlyAdmin):
    list_display = ["id", "action", "payee", "amount_minor", "currency", "status", "created_at"]
    list_filter = ["status", "action", "agent", "created_at"]
    search_fields = ["id", "payee", "=digest"]
    ordering = ["-created_at"]
    id_field = "id"


@admin.register(Approval)
class ApprovalAdmin(ReadOnlyAdmin):
    list_display = ["plan", "person", "seat", "created_at", "revoked_at", "consumed_at"]
    list_filter = [
        "created_at",
        ("revoked_at", admin.EmptyFieldListFilter),
        ("consumed_at", admin.EmptyFieldListFilter),
    ]
    list_select_related = ["plan", "person", "seat"]
    search_fields = ["plan__id", "=digest", "reason"]
    id_field = "plan"


@admin.register(Permit)
class PermitAdmin(ReadOnlyAdmin):
    list_display = ["plan", "subject", "revision", "rule", "created_at", "expires_at"]
    list_filter = ["revision", "created_at"]
    list_select_related = ["plan", "subject", "revision"]
    search_fields = ["plan__id", "=digest", "rule"]
    ordering = ["-created_at"]
    id_field = "plan"

    def recent_keys(self) -> Iterable[str]:
        return Plan.objects.order_by("-created_at").values_list("id", flat=True)[:RECENT]


@admin.register(PolicyRevision)
class PolicyRevisionAdmin(ReadOnlyAdmin):
    list_display = ["number", "author", "created_at", "digest"]
    list_filter = ["created_at"]
    search_fields = ["author", "text"]


@admin.register(Delegation)
class DelegationAdmin(ReadOnlyAdmin):
    list_display = ["id", "agent", "subject", "created_at", "expires_at", "revoked_at"]
    list_filter = ["agent", ("revoked_at", admin.EmptyFieldListFilter)]
    list_select_related = ["agent", "subject"]
    search_fields = ["agent__name"]
