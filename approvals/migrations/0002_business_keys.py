import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="BusinessKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("action", models.CharField(max_length=64)),
                ("names", models.JSONField()),
                ("exact", models.BooleanField()),
                ("indexed_to", models.CharField(default="", max_length=255, null=True)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("action", "names", "exact"), name="business_key_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="KeyValue",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                ("own", models.BooleanField()),
                (
                    "plan",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.plan",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["digest", "own"], name="key_value_digest")],
                "constraints": [
                    models.UniqueConstraint(fields=("plan", "digest"), name="key_value_once")
                ],
            },
        ),
    ]
