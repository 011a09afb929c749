"""Queueing a plan's notification on each channel, and dropping one that is no longer wanted.

A sequence is told as a whole. Its messages are stored under one of its plans, usually the first.
"""

from collections.abc import Iterable
from datetime import datetime

from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Q

from approvals.authority import accounts
from approvals.authority.chain import Chain
from approvals.authority.sequences import Standing
from approvals.models import Approval, Asked, Channel, Message, Plan
from approvals.notifications import audience, configuration, dead_ends, outbox, wording
from approvals.notifications.wording import REQUESTS, Event
from approvals.statuses import Outcome, Status
from effects import events
from effects.events import LedgerEvent
from effects.web.roles import Role


def queue_status_change(plan: Plan, before: str | None, now: datetime) -> None:
    """Queue the messages for a change of status, in its commit. A new plan has no `before`.

    Those for a plan that waits depend on its chain, and come from `asking`.
    """
    if not (channels := configuration.channels()):
        return
    if before == Status.AWAITING_APPROVAL:
        Asked.objects.filter(plan=plan).delete()
    if plan.status == Status.QUARANTINED:
        queue(Event.QUARANTINED, plan, now, accounts.in_role(Role.OPERATOR))
    elif plan.sequence_id:
        return
    elif plan.final and _is_routine(plan, before):
        queue(Event.ENDED, plan, now, on=[Channel.WEBHOOK])
    elif plan.final:
        people = audience.involved_in([plan]) if Channel.MAIL in channels else ()
        queue(Event.ENDED, plan, now, people)


def queue_end_of_sequence(standing: Standing, now: datetime, *, is_new: bool) -> None:
    """Queue the messages for a sequence's end, in its commit. What is routine is as for a plan."""
    if not configuration.channels():
        return
    plans = standing.plans
    if is_new or (standing.status is Status.APPLIED and not _needed_people(plans)):
        queue(Event.ENDED, plans[0], now, on=[Channel.WEBHOOK])
        return
    people = {*audience.involved_in(plans)}
    if standing.status is Outcome.PARTLY_APPLIED:
        people.update(accounts.in_role(Role.OPERATOR))
    queue(Event.ENDED, plans[0], now, people)


def queue_void_approvals(plan: Plan, chain: Chain) -> None:
    """Tell each person whose approval has just become void why."""
    if Channel.MAIL in configuration.channels():
        for approval, refusal in chain.void.items():
            if _was_told_void(plan, approval):
                continue
            text = wording.void_mail(plan, refusal.message)
            mails = _mails(Event.VOID, plan, chain.now, [approval.person], text)
            _put(Event.VOID, plan, chain.now, mails)


def queue(
    event: Event,
    plan: Plan,
    now: datetime,
    people: Iterable[User] = (),
    *,
    on: Iterable[Channel] = Channel,
    first: bool = False,
) -> None:
    """Queue the event on those of these channels that are configured. Mail goes to `people`.

    `first` says that no earlier request can be queued for the plan, which saves a query.
    """
    channels, messages = {*on} & {*configuration.channels()}, []
    if Channel.MAIL in channels and people:
        messages += _mails(event, plan, now, people, wording.mail(event, plan))
    if Channel.SLACK in channels:
        messages.append(Message(channel=Channel.SLACK, body=wording.slack(event, plan)))
    if Channel.WEBHOOK in channels:
        messages.append(outbox.webhook_message(*wording.webhook(event, plan), now))
    if messages and event in REQUESTS and not first:
        _drop_earlier_requests(plan, messages)
    _put(event, plan, now, messages)


def hide_private_content(message: Message) -> None:
    """Empty a message about a private plan, if nothing says who reads its channel."""
    if message.plan and audience.is_private(message.plan):
        if message.channel == Channel.SLACK:
            message.body = wording.private_slack(Event(message.event_type))
        elif message.channel == Channel.WEBHOOK:
            message.body = wording.private_webhook(message.body)


def awaits_review(now: datetime) -> Q:
    """Match the messages of waiting plans whose next review may change who is to be told what."""
    due = Plan.objects.filter(status=Status.AWAITING_APPROVAL, due_at__lte=now)
    in_its_sequence = Exists(due.filter(sequence=OuterRef("plan__sequence")))
    return Q(plan__status=Status.AWAITING_APPROVAL, plan__due_at__lte=now) | Q(in_its_sequence)


def is_stale(message: Message, now: datetime) -> bool:
    """Check whether the message has nobody to go to, or asks for what is no longer needed."""
    plan, person, event = message.plan, message.person, message.event_type
    if person and not outbox.address_of(person):
        return True
    if plan is None:
        return event == Event.DEAD_END and not dead_ends.is_wanted(message, now)
    if message.channel == Channel.WEBHOOK:  # A record for programs.
        return False
    if person and not audience.may_be_told(person, plan, now):
        return True
    if event == Event.QUARANTINED:
        is_operator = not person or accounts.in_role(Role.OPERATOR).contains(person)
        return not (plan.status == Status.QUARANTINED and is_operator)
    if event in REQUESTS:
        waiting = [p for p in audience.told_together(plan) if p.status == Status.AWAITING_APPROVAL]
        in_time = all(now < each.expires_at for each in waiting)
        return not (in_time and any(not person or _is_asked(person, each) for each in waiting))
    return False


def _is_asked(person: User, plan: Plan) -> bool:
    asked = Asked.objects.filter(plan=plan).first()
    return asked is None or str(person.pk) in asked.people  # An earlier release keeps no row.


def _is_routine(plan: Plan, before: str | None) -> bool:
    """Check whether policy alone denied the plan on arrival, or allowed it and it was applied.

    An agent can make thousands of those, and they would bury the messages that matter.
    """
    went_through = plan.status == Status.APPLIED and before != Status.QUARANTINED
    return before is None or (went_through and not plan.quorum)


def _needed_people(plans: list[Plan]) -> bool:
    """Check whether an approver or an operator had to do with any of these plans."""
    return any(plan.quorum for plan in plans) or any(
        events.history(plan.stream).filter(type=LedgerEvent.QUARANTINED).exists() for plan in plans
    )


def _was_told_void(plan: Plan, approval: Approval) -> bool:
    """One decision approves several plans of a sequence, and its end is told once."""
    decision = Approval.objects.filter(person=approval.person, created_at=approval.created_at)
    others = decision.filter(plan__sequence=plan.sequence_id).exclude(plan=plan)
    return bool(plan.sequence_id) and others.exclude(why_void=None).exists()


def _mails(
    event: Event, plan: Plan, now: datetime, people: Iterable[User], text: str
) -> list[Message]:
    subject = wording.headline(event, plan)
    return [
        outbox.mail_message(person, subject, text)
        for person in people
        if outbox.address_of(person) and audience.may_be_told(person, plan, now)
    ]


def _put(event: Event, plan: Plan, now: datetime, messages: list[Message]) -> None:
    for message in messages:
        message.plan, message.event_type = plan, event.value
        hide_private_content(message)
    outbox.put(messages, now)


def _drop_earlier_requests(plan: Plan, messages: list[Message]) -> None:
    """Leave each receiver only the new request, so that an outage builds no backlog of them."""
    channels = {each.channel for each in messages}
    replaced = Q(person__in=[each.person for each in messages if each.person])
    if Channel.SLACK in channels:
        replaced |= Q(channel=Channel.SLACK)
    if Channel.WEBHOOK in channels:
        replaced |= Q(channel=Channel.WEBHOOK, event_type=Event.REMINDER)
    Message.objects.filter(replaced, plan=plan, event_type__in=REQUESTS).delete()
