import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0004_search_index"),
    ]

    operations = [
        migrations.CreateModel(
            name="File",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.agent",
                    ),
                ),
                ("sha256", models.CharField(max_length=64)),
                ("size", models.IntegerField()),
                ("pages", models.IntegerField(null=True)),
                ("uploaded_at", models.DateTimeField()),
                ("attached", models.BooleanField(default=False)),
                ("content", models.BinaryField()),
            ],
            options={
                "indexes": [
                    models.Index(fields=["agent", "uploaded_at", "size"], name="file_quota"),
                    models.Index(fields=["attached", "uploaded_at"], name="file_unused"),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("agent", "sha256"), name="file_once_per_agent")
                ],
            },
        ),
    ]
