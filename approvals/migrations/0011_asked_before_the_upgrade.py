import json

from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations
from django.utils import timezone


def record_who_was_asked(apps: Apps, schema_editor: object) -> None:
    """Note whom earlier releases have mailed, so that a plan's next review mails only others."""
    Asked, Plan = apps.get_model("approvals", "Asked"), apps.get_model("approvals", "Plan")
    people, now = apps.get_model(settings.AUTH_USER_MODEL)._default_manager, timezone.now()
    stand_ins = apps.get_model("approvals", "StandIn").objects.filter(
        cancelled_at=None, starts_at__lte=now, ends_at__gt=now
    )
    lent = list(stand_ins.values_list("person", "absent"))
    approvers = people.filter(groups__name="counterfoil:approver")
    for plan in Plan.objects.filter(status="awaiting_approval").only("group").iterator():
        given = plan.approvals.filter(revoked_at=None).values_list("person", "seat")
        members = approvers.filter(groups__name=plan.group) if plan.group else approvers
        seats = {*members.values_list("pk", flat=True)} - {key for pair in given for key in pair}
        holders = seats | {person for person, absent in lent if absent in seats}
        deciders = ["approver", *filter(None, [plan.group])]
        Asked.objects.create(
            plan=plan, place=0, deciders=deciders, people=sorted(map(str, holders))
        )


def link_webhooks_to_plans(apps: Apps, schema_editor: object) -> None:
    """Let the delivery of a queued event find out whether its plan has become private."""
    Message = apps.get_model("approvals", "Message")
    queued = Message.objects.filter(channel="webhook", event_type__startswith="plan.")
    for key, body in list(queued.values_list("id", "body")):
        data = json.loads(body)["data"]
        queued.filter(id=key).update(plan=f"{data['agent']}/{data['operation_id']}")


class Migration(migrations.Migration):
    dependencies = [("approvals", "0010_who_was_asked")]

    operations = [
        migrations.RunPython(record_who_was_asked, migrations.RunPython.noop),
        migrations.RunPython(link_webhooks_to_plans, migrations.RunPython.noop),
    ]
