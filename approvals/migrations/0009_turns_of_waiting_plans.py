from django.apps.registry import Apps
from django.db import migrations
from django.db.models import F


def give_turns(apps: Apps, schema_editor: object) -> None:
    """Put the plans that wait in their approvers' inboxes, until a review does."""
    Plan, Turn = apps.get_model("approvals", "Plan"), apps.get_model("approvals", "Turn")
    waiting = Plan.objects.filter(status="awaiting_approval")
    Turn.objects.bulk_create(
        Turn(plan_id=key, group=group or "counterfoil:approver", starts_at=created_at)
        for key, group, created_at in waiting.values_list("id", "group", "created_at")
    )
    # Earlier releases did not mark the approvals that had stopped counting. A review does.
    waiting.filter(approvals__isnull=False).update(due_at=F("created_at"))


class Migration(migrations.Migration):
    dependencies = [("approvals", "0008_stages")]

    operations = [migrations.RunPython(give_turns, migrations.RunPython.noop)]
