import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("worker", models.TextField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Pause",
            fields=[
                (
                    "contract_name",
                    models.CharField(blank=True, max_length=255, primary_key=True, serialize=False),
                ),
                ("actor", models.TextField()),
                ("reason", models.TextField(blank=True)),
                ("since", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("stream", models.TextField()),
                ("sequence", models.PositiveIntegerField()),
                ("type", models.CharField(max_length=64)),
                ("at", models.DateTimeField()),
                ("body", models.TextField()),
                ("digest", models.CharField(max_length=64)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("stream", "sequence"), name="event_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Incident",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("operation_id", models.CharField(db_index=True, max_length=255)),
                ("kind", models.CharField(max_length=64)),
                ("detail", models.TextField()),
                ("raised_at", models.DateTimeField()),
                ("acknowledged_at", models.DateTimeField(null=True)),
                ("acknowledged_by", models.TextField(null=True)),
                ("note", models.TextField(blank=True)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("operation_id", "kind"), name="incident_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Operation",
            fields=[
                ("id", models.CharField(max_length=255, primary_key=True, serialize=False)),
                ("contract_name", models.CharField(max_length=255)),
                ("contract_version", models.CharField(max_length=255)),
                ("provider_key", models.TextField(null=True)),
                ("arguments", models.TextField(null=True)),
                ("fingerprint", models.CharField(max_length=64)),
                ("guard", models.CharField(max_length=255, null=True)),
                ("created_at", models.DateTimeField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("prepared", "prepared"),
                            ("dispatched", "dispatched"),
                            ("outcome_unknown", "outcome_unknown"),
                            ("reconciling", "reconciling"),
                            ("quarantined", "quarantined"),
                            ("confirmed", "confirmed"),
                            ("rejected", "rejected"),
                        ],
                        max_length=16,
                    ),
                ),
                ("reason", models.TextField(null=True)),
                ("error", models.TextField(null=True)),
                ("output", models.TextField(null=True)),
                ("provider_operation_id", models.TextField(null=True)),
                ("evidence", models.TextField(null=True)),
                ("updated_at", models.DateTimeField()),
                ("attempt_count", models.PositiveIntegerField(default=0)),
                ("attempts_forgiven", models.PositiveIntegerField(default=0)),
                ("flawed", models.BooleanField(default=False)),
                ("waits", models.PositiveIntegerField(default=0)),
                ("lease_token", models.CharField(max_length=32, null=True)),
                ("lease_holder", models.TextField(null=True)),
                ("lease_until", models.DateTimeField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("not_before", models.DateTimeField(null=True)),
                ("settle_by", models.DateTimeField(null=True)),
                ("uncertain_since", models.DateTimeField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)),
                        fields=["contract_name", "contract_version", "due_at"],
                        name="operation_due",
                    ),
                    models.Index(
                        condition=models.Q(("uncertain_since__isnull", False)),
                        fields=["uncertain_since"],
                        name="operation_uncertain",
                    ),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("status__in", ["confirmed", "rejected"]), _negated=True),
                            models.Q(
                                ("due_at", None), ("lease_token", None), ("uncertain_since", None)
                            ),
                            _connector="OR",
                        ),
                        name="operation_final_is_at_rest",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("status__in", ["dispatched", "reconciling"]), _negated=True),
                            models.Q(
                                ("due_at__isnull", False),
                                ("lease_token__isnull", False),
                                ("lease_until__isnull", False),
                            ),
                            _connector="OR",
                        ),
                        name="operation_in_hand_has_a_lease",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("number", models.PositiveIntegerField()),
                ("sender", models.TextField()),
                ("started_at", models.DateTimeField()),
                ("stopped_at", models.DateTimeField(null=True)),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("sending", "sending"),
                            ("succeeded", "succeeded"),
                            ("refused", "refused"),
                            ("pending", "pending"),
                            ("unknown", "unknown"),
                            ("flawed", "flawed"),
                            ("not_sent", "not_sent"),
                            ("withheld", "withheld"),
                        ],
                        max_length=16,
                    ),
                ),
                ("absent", models.BooleanField(default=False)),
                ("error", models.TextField(null=True)),
                (
                    "operation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="attempts",
                        to="effects.operation",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("operation", "number"), name="attempt_once")
                ],
            },
        ),
    ]
