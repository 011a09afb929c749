"""Empty the search index, so that workers make it again with titles and subjects in it."""

from typing import Any

from django.db import migrations


def empty_the_index(apps: Any, schema_editor: Any) -> None:
    for name in ("SearchBitmap", "SearchPosition", "SearchSegment"):
        model = apps.get_model("approvals", name)
        model.objects.using(schema_editor.connection.alias).all().delete()


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0006_indexes_for_warnings"),
    ]

    operations = [
        migrations.RunPython(empty_the_index, empty_the_index),
    ]
