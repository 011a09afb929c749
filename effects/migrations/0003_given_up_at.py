from django.apps.registry import Apps
from django.db import migrations, models


def copy_from_reason(apps: Apps, schema_editor: object) -> None:
    """The first release knew by this reason that the last fence had been called."""
    apps.get_model("effects", "Operation").objects.filter(
        uncertain_since__isnull=False, reason="deadline_passed"
    ).update(given_up_at=models.F("updated_at"))


class Migration(migrations.Migration):
    dependencies = [
        ("effects", "0002_causes_and_turns"),
    ]

    operations = [
        migrations.AddField(
            model_name="operation",
            name="given_up_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.RunPython(copy_from_reason, migrations.RunPython.noop),
    ]
