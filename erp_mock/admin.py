"""The ERP in Django's admin, read-only and open to any member of staff."""

from typing import TYPE_CHECKING, Any

from django.contrib import admin
from django.http import HttpRequest

from erp_mock import documents
from erp_mock.models import (
    Cancellation,
    Capture,
    Invoice,
    Payout,
    PurchaseOrder,
    Receipt,
    Supplier,
    SupplierChange,
)

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
    TabularInline = admin.TabularInline[Any, Any]
else:
    ModelAdmin = admin.ModelAdmin
    TabularInline = admin.TabularInline


class ReadOnlyForStaff:
    def has_module_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active and request.user.is_staff

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return self.has_module_permission(request)

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission


class SupplierChangeInline(ReadOnlyForStaff, TabularInline):
    model = SupplierChange


@admin.register(Supplier)
class SupplierAdmin(ReadOnlyForStaff, ModelAdmin):
    list_display = ["id", "name", "status", "bank_account", "bank_account_changed_at", "revision"]
    readonly_fields = ["bank_account_changed_at", "revision"]
    list_filter = ["status"]
    search_fields = ["id", "name", "bank_account"]
    inlines = [SupplierChangeInline]


@admin.register(Invoice)
class InvoiceAdmin(ReadOnlyForStaff, ModelAdmin):
    list_display = ["id", "customer", documents.amount]
    list_filter = ["currency"]
    search_fields = ["id", "customer"]


class PayoutInline(ReadOnlyForStaff, TabularInline):
    model = Payout


class CancellationInline(ReadOnlyForStaff, TabularInline):
    model = Cancellation


@admin.register(PurchaseOrder)
class PurchaseOrderAdmin(ReadOnlyForStaff, ModelAdmin):
    list_display = ["number", "supplier", documents.amount, "state", "key", "created_at"]
    list_filter = ["created_at", "currency", "supplier"]
    search_fields = ["number", "supplier__id", "supplier__name", "key"]
    inlines = [PayoutInline, CancellationInline]
    ordering = ["-id"]


@admin.register(Capture)
class CaptureAdmin(ReadOnlyForStaff, ModelAdmin):
    list_display = ["number", "invoice", documents.amount, "key", "created_at"]
    list_filter = ["created_at", "currency"]
    search_fields = ["number", "invoice__id", "invoice__customer", "key"]
    ordering = ["-id"]


@admin.register(Receipt)
class ReceiptAdmin(ReadOnlyForStaff, ModelAdmin):
    list_display = ["id", "side", "key", "status", "reason", "created_at"]
    list_filter = ["side", "status", "reason", "created_at"]
    search_fields = ["key", "detail", "result"]
    ordering = ["-id"]
