import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0007_index_titles"),
    ]

    operations = [
        migrations.AddField(
            model_name="approval",
            name="groups",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="approval",
            name="stage",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="approval",
            name="why_void",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="plan",
            name="fallback_group",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="plan",
            name="private",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="plan",
            name="stage",
            field=models.TextField(null=True),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(
                condition=models.Q(("private", True)), fields=["ended_at"], name="plan_private"
            ),
        ),
        migrations.CreateModel(
            name="Turn",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("group", models.TextField(blank=True)),
                ("starts_at", models.DateTimeField(null=True)),
                (
                    "plan",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="turns",
                        to="approvals.plan",
                    ),
                ),
            ],
        ),
    ]
