import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="ArmedFault",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        choices=[
                            ("before-commit", "Before Commit"),
                            ("after-commit-before-ack", "After Commit Before Ack"),
                            ("late-commit", "Late Commit"),
                            ("500-after-commit", "500 After Commit"),
                            ("timeout-after-commit", "Timeout After Commit"),
                            ("duplicate-delivery", "Duplicate Delivery"),
                            ("rate-limit", "Rate Limit"),
                            ("outage", "Outage"),
                            ("pending", "Pending"),
                        ],
                        max_length=32,
                    ),
                ),
                ("remaining", models.PositiveIntegerField()),
                (
                    "hold",
                    models.BooleanField(
                        help_text="Whether a write that it delays waits to be released."
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "side",
                    models.CharField(
                        choices=[("orders", "Orders"), ("captures", "Captures")], max_length=16
                    ),
                ),
                ("key", models.CharField(blank=True, db_index=True, max_length=255)),
                (
                    "fault",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("before-commit", "Before Commit"),
                            ("after-commit-before-ack", "After Commit Before Ack"),
                            ("late-commit", "Late Commit"),
                            ("500-after-commit", "500 After Commit"),
                            ("timeout-after-commit", "Timeout After Commit"),
                            ("duplicate-delivery", "Duplicate Delivery"),
                            ("rate-limit", "Rate Limit"),
                            ("outage", "Outage"),
                            ("pending", "Pending"),
                        ],
                        max_length=32,
                    ),
                ),
                ("received_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "verbose_name_plural": "deliveries",
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Invoice",
            fields=[
                (
                    "id",
                    models.CharField(
                        max_length=64, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("customer", models.CharField(max_length=200)),
                ("amount_minor", models.PositiveBigIntegerField()),
                ("currency", models.CharField(max_length=3)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Supplier",
            fields=[
                (
                    "id",
                    models.CharField(
                        max_length=64, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                (
                    "status",
                    models.CharField(
                        choices=[("eligible", "Eligible"), ("blocked", "Blocked")],
                        default="eligible",
                        max_length=16,
                    ),
                ),
                ("bank_account", models.CharField(max_length=64)),
                ("bank_account_changed_at", models.DateTimeField(editable=False, null=True)),
                ("revision", models.PositiveBigIntegerField(default=1, editable=False)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="DelayedWrite",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("request", models.JSONField()),
                (
                    "due_at",
                    models.DateTimeField(help_text="Empty if it waits to be released.", null=True),
                ),
                (
                    "delivery",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, to="erp_mock.delivery"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Capture",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.CharField(max_length=32, unique=True)),
                ("amount_minor", models.PositiveBigIntegerField()),
                ("currency", models.CharField(max_length=3)),
                ("key", models.CharField(blank=True, max_length=255)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "invoice",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="captures",
                        to="erp_mock.invoice",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="PaymentModes",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "keys",
                    models.CharField(
                        choices=[
                            ("honoured", "Honoured"),
                            ("ignored", "Ignored"),
                            ("forgotten", "Forgotten"),
                        ],
                        default="honoured",
                        max_length=16,
                    ),
                ),
                (
                    "lookup",
                    models.CharField(
                        choices=[("prompt", "Prompt"), ("lagging", "Lagging"), ("none", "None")],
                        default="prompt",
                        max_length=16,
                    ),
                ),
                ("key_lifetime_seconds", models.PositiveIntegerField(default=60)),
                (
                    "revision",
                    models.PositiveBigIntegerField(default=1, help_text="Rises on every change."),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("id", 1)), name="erp_one_set_of_modes"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Receipt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "side",
                    models.CharField(
                        choices=[("orders", "Orders"), ("captures", "Captures")], max_length=16
                    ),
                ),
                ("key", models.CharField(blank=True, db_index=True, max_length=255)),
                (
                    "holds_key",
                    models.BooleanField(help_text="Whether a repeat of the key gets this receipt."),
                ),
                ("request", models.JSONField(help_text="Empty if the key was fenced.", null=True)),
                (
                    "status",
                    models.CharField(
                        choices=[("applied", "Applied"), ("not_applied", "Not Applied")],
                        max_length=16,
                    ),
                ),
                ("result", models.JSONField(null=True)),
                ("reason", models.CharField(blank=True, max_length=32)),
                ("detail", models.TextField(blank=True)),
                ("changes", models.JSONField(default=list)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("visible_at", models.DateTimeField(help_text="When a lookup begins to find it.")),
            ],
            options={
                "ordering": ["id"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("holds_key", True)),
                        fields=("side", "key"),
                        name="erp_one_receipt_per_key",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="PurchaseOrder",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.CharField(max_length=32, unique=True)),
                (
                    "bank_account",
                    models.CharField(
                        help_text="The supplier's, when it was placed.", max_length=64
                    ),
                ),
                ("amount_minor", models.PositiveBigIntegerField()),
                ("currency", models.CharField(max_length=3)),
                ("key", models.CharField(max_length=255)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "supplier",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="orders",
                        to="erp_mock.supplier",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="SupplierChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "revision",
                    models.PositiveBigIntegerField(help_text="The revision that this change made."),
                ),
                ("fact", models.CharField(max_length=32)),
                ("before", models.CharField(max_length=200)),
                ("after", models.CharField(max_length=200)),
                ("changed_at", models.DateTimeField()),
                (
                    "supplier",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="changes",
                        to="erp_mock.supplier",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
    ]
