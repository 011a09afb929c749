"""What is unusual about a plan, by the gateway's own records. The agent has no say in it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from statistics import median_low
from typing import Any

from django.db.models import OuterRef, Subquery

from approvals import actions
from approvals.errors import PlanAltered
from approvals.models import Plan
from approvals.statuses import IN_DOUBT, OPEN, Status
from approvals.web.plan import fields, state
from approvals.web.plan.state import PlanState
from effects.money import format_money
from effects.text import counted, visible

CHANGED_AT = "_changed_at"
RECENT = timedelta(days=30)
# The usual amount is the median of this many applied plans, so one outlier does not move it.
USUAL_OF = 7
FAR_ABOVE = 3

# A title and a tone for each kind of look-alike, the gravest first.
_LOOK_ALIKES = {
    "unknown": ("A look-alike is still unknown", "bad"),
    "declined": ("A look-alike was declined", "warn"),
    "sending": ("A look-alike is being sent", "warn"),
    "waiting": ("A look-alike is waiting", "warn"),
    "applied": ("A look-alike was applied", "warn"),
}
_ESCALATIONS = {
    "amended": "Amended by a person",
    "cap_exceeded": "Over a cap",
    "restored": "Open in a restored backup",
}


@dataclass(frozen=True)
class Concern:
    """One warning. `title` and `detail` hold other people's text: show them as untrusted."""

    code: str
    title: str
    detail: str
    tone: str = "warn"
    other: Plan | None = None  # The plan to compare it with.

    @property
    def mark(self) -> str:
        """Stands for it in a form. A look-alike that goes from sent to applied is no news."""
        if self.other is None:
            return self.code
        sent = self.code.startswith("look_alike") and self.other.admitted
        return f"{'look_alike_sent' if sent else self.code}:{self.other.id}"


def of_one(view: PlanState) -> list[Concern]:
    """The warnings of a plan that has just been judged afresh."""
    plan, escalation = view.plan, view.verdict.escalation
    concerns = _gather([plan], view.now, {plan.id: escalation})[plan.id]
    # A plan keeps only its first reason for needing a person, which may not have been a cap.
    if escalation and escalation[0] != "cap_exceeded":
        over = [use.excess for use in view.cap_uses if use.exceeded]
        concerns += [Concern("cap_exceeded", _ESCALATIONS["cap_exceeded"], each) for each in over]
    return concerns


def of_each(plans: Sequence[Plan], now: datetime) -> dict[str, list[Concern]]:
    """The warnings of many plans, by ID, in two queries."""
    return _gather(plans, now, {})


def _gather(
    plans: Sequence[Plan], now: datetime, escalations: Mapping[str, tuple[str, str] | None]
) -> dict[str, list[Concern]]:
    links, amounts = _lookups(now)
    found = Plan.objects.filter(id__in=[plan.id for plan in plans]).values("id", **links, **amounts)
    history: dict[str, Any] = {row["id"]: row for row in found}
    others = Plan.objects.in_bulk(
        {row[name] for row in history.values() for name in links} - {None}
    )
    concerns = {}
    for plan in plans:
        if altered := state.alteration(plan):
            concerns[plan.id] = [Concern(PlanAltered.code, "Altered", altered, "bad")]
            continue
        row = history[plan.id]
        related = {name: others[row[name]] for name in links if row[name]}
        every = [
            *_about_itself(plan),
            *_look_alikes(related),
            *_escalation(plan, escalations.get(plan.id), related),
            *_changed_facts(plan, related.get("last"), now),
            *_about_payee(plan, related.get("last"), [row[n] for n in amounts if row[n]]),
        ]
        concerns[plan.id] = sorted(every, key=lambda each: each.tone != "bad")
    return concerns


def _lookups(now: datetime) -> tuple[dict[str, Subquery], dict[str, Subquery]]:
    """Subqueries that each fetch one value through an index: related plans, then past amounts."""
    others = Plan.objects.exclude(id=OuterRef("id"))
    alike = others.filter(likeness=OuterRef("likeness"))
    same_key = others.filter(business_key=OuterRef("business_key"))
    paid = others.filter(
        payee=OuterRef("payee"), status=Status.APPLIED, action=OuterRef("action")
    ).order_by("-created_at")
    links = {
        "last": paid,
        "unknown": alike.filter(status__in=IN_DOUBT),
        "sending": alike.filter(status=Status.IN_PROGRESS),
        "waiting": alike.filter(status__in=OPEN).exclude(expires_at__lte=now),
        "applied": alike.filter(status=Status.APPLIED).order_by("-created_at"),
        "declined": alike.filter(status=Status.DECLINED).order_by("-created_at"),
        "key_declined": same_key.filter(status=Status.DECLINED).order_by("-created_at"),
    }
    amounts = paid.filter(currency=OuterRef("currency")).values("amount_minor")
    return (
        {name: Subquery(plans.values("id")[:1]) for name, plans in links.items()},
        {f"amount_{place}": Subquery(amounts[place : place + 1]) for place in range(USUAL_OF)},
    )


def _about_itself(plan: Plan) -> Iterator[Concern]:
    if actions.find(plan.action, plan.version) is None:
        detail = (
            f"Version {plan.version} of {plan.action} is not registered on this server. "
            "Unless a worker has it, the plan is not sent even if it is approved."
        )
        yield Concern("not_registered", "No action can send it", detail, "bad")
    for row in fields.rows(vars(plan.document)):
        if any(visible(text, multiline=True) != text for text in (str(row.name), row.text or "")):
            detail = "Some fields hold characters that draw nothing. They are shown as escapes."
            yield Concern("hidden_characters", "Hidden characters", detail)
            return


def _look_alikes(related: Mapping[str, Plan]) -> Iterator[Concern]:
    if "key_declined" in related:
        related = {**related, "declined": related["key_declined"]}
    for kind, (title, tone) in _LOOK_ALIKES.items():
        if other := related.get(kind):
            detail = "If both are applied, it is done twice."
            if kind == "declined":
                detail = other.detail
            elif kind == "unknown":
                detail = "It may have been applied. If so, approving this one does it twice."
            elif kind == "applied":
                detail = "Approve this one only if a second is meant."
            yield Concern(f"look_alike_{kind}", title, detail, tone, other)


def _escalation(
    plan: Plan, fresh: tuple[str, str] | None, related: Mapping[str, Plan]
) -> Iterator[Concern]:
    code, detail = fresh or (plan.escalation, plan.escalation_detail)
    if code == "look_alike_unknown":
        if "unknown" not in related:
            detail = "The outcome of an operation just like it was unknown when this was judged."
            yield Concern(code, "A look-alike was in doubt", detail)
    elif code:
        yield Concern(code, _ESCALATIONS.get(code, "Sent to a person"), detail)


def _changed_facts(plan: Plan, last: Plan | None, now: datetime) -> Iterator[Concern]:
    facts = plan.document.facts
    earlier = last.document.facts if last and not state.alteration(last) else facts
    differences = {
        change.name: f"Since the last applied plan to this payee, {change.sentence}"
        for change in fields.changes(earlier, facts)
        if not change.name.endswith(CHANGED_AT)
    }
    for name, value in facts.items():
        if name.endswith(CHANGED_AT) and (when := _if_recent(value, now)):
            fact = name.removesuffix(CHANGED_AT)
            detail = f"{when} {differences.pop(fact, '')}".strip()
            yield Concern("changed_recently", f"{_words(fact)} changed recently", detail)
    for name, detail in differences.items():
        yield Concern("fact_differs", f"{_words(name)} is not as last time", detail, other=last)


def _if_recent(value: Any, now: datetime) -> str:
    if value is None or value == "":
        return ""
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return "The time of the change cannot be read, so it may be recent."
    passed = now - (moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    if passed > RECENT:
        return ""
    if passed.days < 1:
        return "It changed within the last day."
    return f"It changed {counted(passed.days, 'day')} ago."


def _about_payee(plan: Plan, last: Plan | None, amounts: Sequence[int]) -> Iterator[Concern]:
    if plan.payee is None:
        return
    if last is None:
        detail = f"No plan of this kind has been applied for {plan.payee} before."
        yield Concern("first_payee", "First time for this payee", detail)
    elif plan.amount_minor and plan.currency and not amounts:
        detail = f"No applied plan for {plan.payee} was in {plan.currency}."
        yield Concern("first_currency", "First time in this currency", detail, other=last)
    elif plan.amount_minor and plan.currency:
        usual = median_low(amounts)
        if plan.amount_minor >= FAR_ABOVE * usual:
            detail = (
                f"It is at least {plan.amount_minor // usual:,} times the usual "
                f"{format_money(usual, plan.currency)} for {plan.payee}."
            )
            yield Concern("far_above_usual", "Far above the usual amount", detail)


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()
