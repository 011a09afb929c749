import json

import django.db.models.deletion
from django.conf import settings
from django.contrib.auth import get_user_model
from django.db import migrations, models


def copy_from_events(apps, schema_editor):
    people = apps.get_model(settings.AUTH_USER_MODEL)._base_manager
    plans = apps.get_model("approvals", "Plan").objects
    for event in apps.get_model("effects", "Event").objects.filter(type="declined"):
        named = {get_user_model().USERNAME_FIELD: json.loads(event.body)["actor"]}
        plan = plans.filter(id=event.stream.removeprefix("operation:"))
        plan.update(declined_by=people.filter(**named).first())
    # PostgreSQL cannot build the column's index while checks of these rows are still deferred.
    schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0005_indexes_for_long_history"),
        ("effects", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="plan",
            name="declined_by",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.RunPython(copy_from_events, migrations.RunPython.noop, elidable=True),
    ]
