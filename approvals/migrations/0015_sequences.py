import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0014_index_results"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Sequence",
            fields=[
                ("id", models.CharField(max_length=255, primary_key=True, serialize=False)),
                ("digest", models.CharField(max_length=64)),
                ("created_at", models.DateTimeField()),
                ("status", models.CharField(max_length=20)),
                ("private", models.BooleanField(default=False)),
                ("due_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="plan",
            name="plan_one_live_business_key",
        ),
        migrations.AddField(
            model_name="permit",
            name="passed",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="plan",
            name="position",
            field=models.PositiveSmallIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="plan",
            name="role",
            field=models.CharField(max_length=4, null=True),
        ),
        migrations.AddField(
            model_name="plan",
            name="step",
            field=models.CharField(max_length=40, null=True),
        ),
        migrations.AddField(
            model_name="plan",
            name="undone",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="sequence",
            name="agent",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="approvals.agent",
            ),
        ),
        migrations.AddField(
            model_name="plan",
            name="sequence",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="plans",
                to="approvals.sequence",
            ),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(
                condition=models.Q(("sequence__isnull", False)),
                fields=["sequence"],
                name="plan_of_sequence",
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
                    ("undone", False),
                ),
                fields=("business_key",),
                name="plan_one_live_business_key",
            ),
        ),
        migrations.AddIndex(
            model_name="sequence",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)),
                fields=["due_at"],
                name="sequence_due",
            ),
        ),
        migrations.AddIndex(
            model_name="sequence",
            index=models.Index(
                condition=models.Q(("ended_at", None)), fields=["created_at"], name="sequence_open"
            ),
        ),
    ]
