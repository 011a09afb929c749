from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0005_files"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="plan",
            name="plan_likeness",
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(fields=["likeness", "status", "created_at"], name="plan_likeness"),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(
                condition=models.Q(("quorum__gt", 0)),
                fields=["payee", "action", "status", "created_at"],
                name="plan_payee_asked",
            ),
        ),
        migrations.AddIndex(
            model_name="plan",
            index=models.Index(
                condition=models.Q(("amount_minor__isnull", False)),
                fields=["amount_minor", "action", "status", "created_at"],
                name="plan_amount",
            ),
        ),
    ]
