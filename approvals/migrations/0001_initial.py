import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Agent",
            fields=[
                ("name", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("token_digest", models.CharField(max_length=64, unique=True)),
                ("created_at", models.DateTimeField()),
                ("revoked_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                ("number", models.PositiveIntegerField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField()),
                ("through", models.BigIntegerField()),
                ("statement", models.TextField()),
                ("signature", models.CharField(max_length=128)),
            ],
        ),
        migrations.CreateModel(
            name="Outage",
            fields=[
                (
                    "channel",
                    models.CharField(
                        choices=[
                            ("mail", "Mail"),
                            ("slack", "Slack"),
                            ("webhook", "Signed webhook"),
                        ],
                        max_length=16,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("since", models.DateTimeField()),
                ("retry_at", models.DateTimeField()),
                ("error", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Plan",
            fields=[
                ("id", models.CharField(max_length=255, primary_key=True, serialize=False)),
                ("canonical", models.TextField()),
                ("digest", models.CharField(max_length=64)),
                ("proposal_digest", models.CharField(max_length=64)),
                ("note", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(db_index=True)),
                ("action", models.CharField(max_length=64)),
                ("version", models.CharField(max_length=255)),
                ("amount_minor", models.BigIntegerField(null=True)),
                ("currency", models.CharField(max_length=3, null=True)),
                ("payee", models.TextField(null=True)),
                ("business_key", models.CharField(max_length=64, null=True)),
                ("likeness", models.CharField(max_length=64)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("awaiting_approval", "awaiting_approval"),
                            ("approved", "approved"),
                            ("in_progress", "in_progress"),
                            ("unknown", "unknown"),
                            ("quarantined", "quarantined"),
                            ("applied", "applied"),
                            ("not_applied", "not_applied"),
                            ("denied", "denied"),
                            ("declined", "declined"),
                            ("expired", "expired"),
                            ("withdrawn", "withdrawn"),
                            ("superseded", "superseded"),
                        ],
                        max_length=20,
                    ),
                ),
                ("reason", models.TextField(null=True)),
                ("detail", models.TextField(blank=True)),
                ("rule", models.TextField(null=True)),
                ("group", models.TextField(null=True)),
                ("quorum", models.PositiveIntegerField(default=0)),
                ("passkey", models.BooleanField(default=False)),
                ("escalation", models.CharField(max_length=32, null=True)),
                ("escalation_detail", models.TextField(blank=True)),
                ("expires_at", models.DateTimeField()),
                ("due_at", models.DateTimeField(null=True)),
                ("decided_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="plans",
                        to="approvals.agent",
                    ),
                ),
                (
                    "amended_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "declined_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PolicyRevision",
            fields=[
                ("number", models.PositiveIntegerField(primary_key=True, serialize=False)),
                ("text", models.TextField()),
                ("digest", models.CharField(max_length=64)),
                ("author", models.TextField()),
                ("created_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Delegation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("actions", models.JSONField(default=list)),
                ("limit_minor", models.BigIntegerField(null=True)),
                ("limit_currency", models.CharField(max_length=3, null=True)),
                ("expires_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField()),
                ("revoked_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="delegations",
                        to="approvals.agent",
                    ),
                ),
                (
                    "subject",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Head",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("stream", models.TextField()),
                ("sequence", models.PositiveIntegerField()),
                ("digest", models.CharField(max_length=64)),
                (
                    "checkpoint",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="heads",
                        to="approvals.checkpoint",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Nonce",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("challenge", models.CharField(db_index=True, max_length=43)),
                ("statement", models.JSONField()),
                ("others", models.JSONField()),
                ("expires_at", models.DateTimeField(db_index=True)),
                (
                    "person",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Passkey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=64)),
                ("credential_id", models.CharField(max_length=1364, unique=True)),
                ("public_key", models.TextField()),
                ("rp_id", models.CharField(max_length=253)),
                ("seal", models.CharField(max_length=128)),
                ("sign_count", models.PositiveBigIntegerField(default=0)),
                ("created_at", models.DateTimeField()),
                ("last_used_at", models.DateTimeField(null=True)),
                ("removed_at", models.DateTimeField(null=True)),
                (
                    "person",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Permit",
            fields=[
                (
                    "plan",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="permit",
                        serialize=False,
                        to="approvals.plan",
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                ("rule", models.TextField()),
                ("approval_ids", models.JSONField(default=list)),
                ("created_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Reminder",
            fields=[
                (
                    "plan",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="reminder",
                        serialize=False,
                        to="approvals.plan",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="plan",
            name="delegation",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="approvals.delegation",
            ),
        ),
        migrations.AddField(
            model_name="plan",
            name="predecessor",
            field=models.OneToOneField(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="successor",
                to="approvals.plan",
            ),
        ),
        migrations.AddField(
            model_name="plan",
            name="subject",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "channel",
                    models.CharField(
                        choices=[
                            ("mail", "Mail"),
                            ("slack", "Slack"),
                            ("webhook", "Signed webhook"),
                        ],
                        max_length=16,
                    ),
                ),
                ("event_type", models.TextField(blank=True)),
                ("subject", models.TextField(blank=True)),
                ("body", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("due_at", models.DateTimeField()),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("error", models.TextField(blank=True)),
                (
                    "person",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "plan",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.plan",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Approval",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                ("reason", models.TextField(blank=True)),
                ("created_at", models.DateTimeField()),
                ("hold_until", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
                ("revoked_at", models.DateTimeField(null=True)),
                ("consumed_at", models.DateTimeField(null=True)),
                ("signature", models.JSONField(null=True)),
                (
                    "person",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "seat",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "plan",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="approvals",
                        to="approvals.plan",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="plan",
            name="revision",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="approvals.policyrevision",
            ),
        ),
        migrations.CreateModel(
            name="Reservation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("action", models.CharField(max_length=64)),
                ("agent_name", models.CharField(max_length=64)),
                ("subject_key", models.TextField()),
                ("payee", models.TextField(null=True)),
                ("currency", models.CharField(max_length=3)),
                ("amount_minor", models.BigIntegerField()),
                ("at", models.DateTimeField()),
                (
                    "plan",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reservation",
                        to="approvals.plan",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="StandIn",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField()),
                ("cancelled_at", models.DateTimeField(null=True)),
                (
                    "absent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "person",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="CompanyIdentity",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("issuer", models.CharField(max_length=255)),
                ("subject", models.CharField(max_length=255)),
                (
                    "person",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("issuer", "subject"), name="company_identity_once"
                    )
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="delegation",
            constraint=models.UniqueConstraint(
                condition=models.Q(("revoked_at", None)),
                fields=("agent",),
                name="delegation_one_live",
            ),
        ),
        migrations.AddConstraint(
            model_name="delegation",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("limit_currency", None), ("limit_minor", None)),
                    models.Q(("limit_currency__isnull", False), ("limit_minor__isnull", False)),
                    _connector="OR",
                ),
                name="delegation_limit_has_currency",
            ),
        ),
        migrations.AddIndex(
            model_name="head",
            index=models.Index(fields=["stream", "sequence"], name="head_of_stream"),
        ),
        migrations.AddField(
            model_name="permit",
            name="delegation",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="approvals.delegation",
            ),
        ),
        migrations.AddField(
            model_name="permit",
            name="revision",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="approvals.policyrevision",
            ),
        ),
        migrations.AddField(
            model_name="permit",
            name="subject",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(fields=["channel", "attempts", "due_at"], name="message_due"),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("channel", "mail"), _negated=True),
                    ("person__isnull", False),
                    _connector="OR",
                ),
                name="message_mail_has_person",
            ),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(fields=["person", "plan"], name="approval_of_person"),
        ),
        migrations.AddConstraint(
            model_name="approval",
            constraint=models.UniqueConstraint(
                condition=models.Q(("revoked_at", None)),
                fields=("plan", "person"),
                name="approval_one_live_per_person",
            ),
        ),
        migrations.AddConstraint(
            model_name="approval",
            constraint=models.UniqueConstraint(
                condition=models.Q(("revoked_at", None)),
                fields=("plan", "seat"),
                name="approval_one_live_per_seat",
            ),
        ),
        migrations.AddConstraint(
            model_name="approval",
            constraint=models.CheckConstraint(
                condition=models.Q(("revoked_at", None), ("consumed_at", None), _connector="OR"),
                name="approval_revoked_or_consumed",
            ),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(fields=["status", "due_at"], name="plan_due"),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(fields=["status", "expires_at"], name="plan_expiring"),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(fields=["agent", "status"], name="plan_of_agent"),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(fields=["likeness", "status"], name="plan_likeness"),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(fields=["payee", "status", "created_at"], name="plan_payee"),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(fields=["business_key"], name="plan_business_key"),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(fields=["ended_at", "status"], name="plan_ended"),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(
                condition=models.Q(("decided_at__isnull", False)),
                fields=["created_at", "decided_at"],
                name="plan_decided",
            ),
        ),
        migrations.AddConstraint(
            model_name="plan",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("business_key__isnull", False),
                    (
                        "status__in",
                        [
                            "awaiting_approval",
                            "approved",
                            "in_progress",
                            "unknown",
                            "quarantined",
                            "applied",
                        ],
                    ),
                ),
                fields=("business_key",),
                name="plan_one_live_business_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="plan",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("amount_minor", None), ("currency", None)),
                    models.Q(("amount_minor__gte", 1), ("currency__isnull", False)),
                    _connector="OR",
                ),
                name="plan_amount_is_positive",
            ),
        ),
        migrations.AddIndex(
            model_name="reservation",
            index=models.Index(fields=["currency", "at"], name="reservation_window"),
        ),
        migrations.AddIndex(
            model_name="reservation",
            index=models.Index(
                fields=["agent_name", "currency", "at"], name="reservation_of_agent"
            ),
        ),
        migrations.AddIndex(
            model_name="reservation",
            index=models.Index(
                fields=["subject_key", "currency", "at"], name="reservation_of_subject"
            ),
        ),
        migrations.AddIndex(
            model_name="reservation",
            index=models.Index(fields=["payee", "currency", "at"], name="reservation_of_payee"),
        ),
        migrations.AddConstraint(
            model_name="standin",
            constraint=models.CheckConstraint(
                condition=models.Q(("person", models.F("absent")), _negated=True),
                name="stand_in_for_another",
            ),
        ),
        migrations.AddConstraint(
            model_name="standin",
            constraint=models.CheckConstraint(
                condition=models.Q(("ends_at__gt", models.F("starts_at"))),
                name="stand_in_ends_after_start",
            ),
        ),
    ]
