from django.db import models
from django.db.models import Q
from django.utils import timezone


class Side(models.TextChoices):
    """The parts of the ERP that take writes. Each has keys of its own."""

    ORDERS = "orders"
    CAPTURES = "captures"
    PAYOUTS = "payouts"
    CANCELLATIONS = "cancellations"


class Supplier(models.Model):
    """A supplier. A database trigger maintains `revision`, `bank_account_changed_at`, `changes`.

    So no change goes unnoticed, whether it is made by `update()`, a stale `save()` or SQL.
    """

    class Status(models.TextChoices):
        ELIGIBLE = "eligible"
        BLOCKED = "blocked"

    id = models.CharField("ID", primary_key=True, max_length=64)
    name = models.CharField(max_length=200)
    status = models.CharField(max_length=16, choices=Status, default=Status.ELIGIBLE)
    bank_account = models.CharField(max_length=64)
    bank_account_changed_at = models.DateTimeField(null=True, editable=False)
    revision = models.PositiveBigIntegerField(default=1, editable=False)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.id


class SupplierChange(models.Model):
    supplier = models.ForeignKey(Supplier, models.CASCADE, related_name="changes")
    revision = models.PositiveBigIntegerField(help_text="The revision that this change made.")
    fact = models.CharField(max_length=32)
    before = models.CharField(max_length=200)
    after = models.CharField(max_length=200)
    changed_at = models.DateTimeField()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.supplier_id} at revision {self.revision}"


class Invoice(models.Model):
    id = models.CharField("ID", primary_key=True, max_length=64)
    customer = models.CharField(max_length=200)
    amount_minor = models.PositiveBigIntegerField()
    currency = models.CharField(max_length=3)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.id


class Numbered(models.Model):
    """A document that the ERP gives a number."""

    number = models.CharField(max_length=32, unique=True)

    class Meta:
        abstract = True
        ordering = ["id"]

    def __str__(self) -> str:
        return self.number


class PurchaseOrder(Numbered):
    supplier = models.ForeignKey(Supplier, models.PROTECT, related_name="orders")
    bank_account = models.CharField(max_length=64, help_text="The supplier's, when it was placed.")
    amount_minor = models.PositiveBigIntegerField()
    currency = models.CharField(max_length=3)
    key = models.CharField(max_length=255)
    created_at = models.DateTimeField(default=timezone.now)

    @property
    def state(self) -> str:
        if hasattr(self, "cancellation"):
            return "cancelled"
        return "paid" if self.payouts.exists() else "open"


class Capture(Numbered):
    """A captured payment. An invoice can be captured twice, so that a double charge can be seen."""

    invoice = models.ForeignKey(Invoice, models.PROTECT, related_name="captures")
    amount_minor = models.PositiveBigIntegerField()
    currency = models.CharField(max_length=3)
    key = models.CharField(max_length=255, blank=True)
    created_at = models.DateTimeField(default=timezone.now)


class Payout(Numbered):
    """The payment of an order. An order can be paid twice, so that a double payment can be seen."""

    order = models.ForeignKey(PurchaseOrder, models.PROTECT, related_name="payouts")
    amount_minor = models.PositiveBigIntegerField()
    currency = models.CharField(max_length=3)
    key = models.CharField(max_length=255)
    created_at = models.DateTimeField(default=timezone.now)


class Cancellation(Numbered):
    """The cancellation of an order. The order stays in the books."""

    order = models.OneToOneField(PurchaseOrder, models.PROTECT)
    key = models.CharField(max_length=255)
    created_at = models.DateTimeField(default=timezone.now)


class Receipt(models.Model):
    """The final answer to a write, committed together with its effect."""

    class Status(models.TextChoices):
        APPLIED = "applied"
        NOT_APPLIED = "not_applied"

    side = models.CharField(max_length=16, choices=Side)
    key = models.CharField(max_length=255, blank=True, db_index=True)
    holds_key = models.BooleanField(help_text="Whether a repeat of the key gets this receipt.")
    request = models.JSONField(null=True, help_text="Empty if the key was fenced.")
    status = models.CharField(max_length=16, choices=Status)
    result = models.JSONField(null=True)
    reason = models.CharField(max_length=32, blank=True)
    detail = models.TextField(blank=True)
    changes = models.JSONField(default=list)
    created_at = models.DateTimeField(default=timezone.now)
    visible_at = models.DateTimeField(help_text="When a lookup begins to find it.")

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["side", "key"], condition=Q(holds_key=True), name="erp_one_receipt_per_key"
            ),
        ]

    def __str__(self) -> str:
        return f"Receipt {self.pk}"


class PaymentModes(models.Model):
    """What kind of provider the payment side plays. At most one row; none means the defaults."""

    class Keys(models.TextChoices):
        HONOURED = "honoured"
        IGNORED = "ignored"
        FORGOTTEN = "forgotten"

    class Lookup(models.TextChoices):
        PROMPT = "prompt"
        LAGGING = "lagging"
        NONE = "none"

    keys = models.CharField(max_length=16, choices=Keys, default=Keys.HONOURED.value)
    lookup = models.CharField(max_length=16, choices=Lookup, default=Lookup.PROMPT.value)
    key_lifetime_seconds = models.PositiveIntegerField(default=60)
    revision = models.PositiveBigIntegerField(default=1, help_text="Rises on every change.")

    class Meta:
        constraints = [models.CheckConstraint(condition=Q(id=1), name="erp_one_set_of_modes")]

    def __str__(self) -> str:
        return f"keys {self.keys}, lookup {self.lookup}"


class Fault(models.TextChoices):
    BEFORE_COMMIT = "before-commit"
    AFTER_COMMIT_BEFORE_ACK = "after-commit-before-ack"
    LATE_COMMIT = "late-commit"
    ERROR_AFTER_COMMIT = "500-after-commit", "500 After Commit"
    TIMEOUT_AFTER_COMMIT = "timeout-after-commit"
    DUPLICATE_DELIVERY = "duplicate-delivery"
    RATE_LIMIT = "rate-limit"
    OUTAGE = "outage"
    PENDING = "pending"


class ArmedFault(models.Model):
    """A fault queued for the next `remaining` calls. The oldest is used first."""

    name = models.CharField(max_length=32, choices=Fault)
    remaining = models.PositiveIntegerField()
    hold = models.BooleanField(help_text="Whether a write that it delays waits to be released.")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.name} x {self.remaining}"


class Delivery(models.Model):
    """One well-formed write request that reached the ERP, whatever became of it."""

    side = models.CharField(max_length=16, choices=Side)
    key = models.CharField(max_length=255, blank=True, db_index=True)
    fault = models.CharField(max_length=32, choices=Fault, blank=True)
    received_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
        verbose_name_plural = "deliveries"

    def __str__(self) -> str:
        return f"Delivery {self.pk}"


class DelayedWrite(models.Model):
    """A delivery that has yet to run. It is stored so that any process can release it."""

    delivery = models.OneToOneField(Delivery, models.CASCADE)
    request = models.JSONField()
    due_at = models.DateTimeField(null=True, help_text="Empty if it waits to be released.")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"Delayed delivery {self.delivery_id}"
