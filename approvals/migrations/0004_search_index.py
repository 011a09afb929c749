from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0003_keys_of_earlier_plans"),
    ]

    operations = [
        migrations.CreateModel(
            name="SearchPosition",
            fields=[
                ("number", models.IntegerField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField(unique=True)),
            ],
        ),
        migrations.CreateModel(
            name="SearchSegment",
            fields=[
                ("number", models.IntegerField(primary_key=True, serialize=False)),
                ("checked_event", models.BigIntegerField()),
                ("recheck_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="SearchBitmap",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("bucket", models.IntegerField()),
                ("segment", models.IntegerField()),
                ("bits", models.BinaryField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("bucket", "segment"), name="search_bitmap_once")
                ],
            },
        ),
    ]
