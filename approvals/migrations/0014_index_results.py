"""Empty the search index, so that workers make it again with results and retries in it."""

from importlib import import_module

from django.db import migrations

empty_the_index = import_module("approvals.migrations.0007_index_titles").empty_the_index


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0013_reconciliation"),
    ]

    operations = [
        migrations.RunPython(empty_the_index, empty_the_index),
    ]
