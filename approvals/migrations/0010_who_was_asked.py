import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0009_turns_of_waiting_plans"),
    ]

    operations = [
        migrations.CreateModel(
            name="Asked",
            fields=[
                (
                    "plan",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="asked",
                        serialize=False,
                        to="approvals.plan",
                    ),
                ),
                ("place", models.PositiveIntegerField()),
                ("deciders", models.JSONField(default=list)),
                ("people", models.JSONField(default=list)),
                ("remind_at", models.DateTimeField(db_index=True, null=True)),
                ("dead_end", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="DeadEndMail",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("due_at", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="plan",
            name="dead_end",
            field=models.TextField(null=True),
        ),
        migrations.AlterField(
            model_name="message",
            name="plan",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="approvals.plan",
            ),
        ),
    ]
