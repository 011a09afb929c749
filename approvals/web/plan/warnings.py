"""Warnings about what is unusual in a plan. They come from our records, never from the agent."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from statistics import median_low
from typing import Any

from django.db.models import OuterRef, Subquery
from django.utils.text import get_text_list

from approvals.authority import business_keys
from approvals.errors import PlanAltered
from approvals.lifecycle import stranded
from approvals.models import Plan
from approvals.statuses import IN_DOUBT, OPEN, Status
from approvals.web.plan import amendments, fields
from approvals.web.plan.state import PlanState, find_alteration
from effects.money import format_money
from effects.text import counted, visible

CHANGED_AT_SUFFIX = "_changed_at"
RECENT = timedelta(days=30)
# The usual amount is the median of this many applied plans, so one outlier does not move it.
SAMPLE_SIZE = 7
FAR_ABOVE_FACTOR = 3

# A look-alike is another plan with the same `likeness`. A title and a tone for each, worst first.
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
class PlanWarning:
    """One warning. `title` and `detail` hold other people's text: show them as untrusted."""

    code: str
    title: str
    detail: str
    tone: str = "warn"
    other: Plan | None = None  # The plan to compare it with.

    @property
    def form_key(self) -> str:
        """Identify it in a form. A look-alike that goes from sent to applied keeps its key."""
        if self.other is None:
            return self.code
        sent = self.code.startswith("look_alike") and self.other.admitted
        return f"{'look_alike_sent' if sent else self.code}:{self.other.id}"


def for_plan(state: PlanState) -> list[PlanWarning]:
    """List the warnings of a plan that has just been judged afresh."""
    plan, escalation = state.plan, state.verdict.escalation
    warnings = [*_changed_by_amending(plan), *for_plans([plan], state.now, escalation)[plan.id]]
    # A plan keeps only its first reason for needing a person, which may not have been a cap.
    if escalation and escalation[0] != "cap_exceeded":
        over, title = [use for use in state.cap_uses if use.exceeded], _ESCALATIONS["cap_exceeded"]
        warnings += [PlanWarning("cap_exceeded", title, use.excess) for use in over]
    return warnings


def for_plans(
    plans: Sequence[Plan], now: datetime, fresh_escalation: tuple[str, str] | None = None
) -> dict[str, list[PlanWarning]]:
    """List the warnings of many plans, by ID. That usually takes two queries."""
    links, amounts = _subqueries(now)
    found = Plan.objects.filter(id__in=[plan.id for plan in plans]).values("id", **links, **amounts)
    history: dict[str, Any] = {row["id"]: row for row in found}
    related_ids = {row[name] for row in history.values() for name in links} - {None}
    others = Plan.objects.in_bulk(related_ids)
    warnings = {}
    for plan in plans:
        if altered := find_alteration(plan):
            warnings[plan.id] = [PlanWarning(PlanAltered.code, "Altered", altered, "bad")]
            continue
        row = history[plan.id]
        related = {name: others[row[name]] for name in links if row[name]}
        every = [
            *_about_contents(plan),
            *_look_alikes(plan, related),
            *_escalation(plan, fresh_escalation, related),
            *_changed_facts(plan, related.get("last"), now),
            *_about_payee(plan, related.get("last"), [row[n] for n in amounts if row[n]]),
        ]
        warnings[plan.id] = sorted(every, key=lambda each: each.tone != "bad")
    return warnings


def _subqueries(now: datetime) -> tuple[dict[str, Subquery], dict[str, Subquery]]:
    """Return subqueries for related plans and for past amounts. Each reads one indexed value."""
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
        {f"amount_{place}": Subquery(amounts[place : place + 1]) for place in range(SAMPLE_SIZE)},
    )


def _about_contents(plan: Plan) -> Iterator[PlanWarning]:
    if refusal := stranded.refusal(plan):
        yield PlanWarning("not_registered", "No action can send it", refusal.message, "bad")
    for row in fields.rows(vars(plan.document)):
        if any(visible(text, multiline=True) != text for text in (str(row.name), row.text or "")):
            detail = "Some fields hold characters that draw nothing. They are shown as escapes."
            yield PlanWarning("hidden_characters", "Hidden characters", detail)
            return


def _changed_by_amending(plan: Plan) -> Iterator[PlanWarning]:
    """Keep a changed fact in view after an amendment has taken it in, however many follow."""
    steps = [each for each in reversed(amendments.leading_to(plan)) if not each.altered]
    changed = [
        (step, change)
        for step in steps
        for change in fields.changes(step.old.document.facts, step.new.document.facts)
    ]
    if changed:
        detail = " ".join(change.sentence for _, change in changed)
        # Another payee is expected to have other facts.
        tone = "bad" if any(step.old.payee == step.new.payee for step, _ in changed) else "warn"
        title = "A fact is not as it was before the plan was amended"
        yield PlanWarning("amended_facts", title, detail, tone)


def _look_alikes(plan: Plan, related: Mapping[str, Plan]) -> Iterator[PlanWarning]:
    if "key_declined" in related:
        related = {**related, "declined": related["key_declined"]}
    for kind, (title, tone) in _LOOK_ALIKES.items():
        if other := related.get(kind):
            detail = "If both are applied, it is done twice."
            if kind == "declined":
                detail = other.detail
            elif names := _telling_apart(plan, other):
                doubt = "It may have been applied. " if kind == "unknown" else ""
                detail = (
                    f"{doubt}It has the same payee and amount, but differs in {names}. "
                    "Approve this one only if it is a separate request."
                )
            elif kind == "unknown":
                detail = "It may have been applied. If so, approving this one does it twice."
            elif kind == "applied":
                detail = "Approve this one only if a second is meant."
            yield PlanWarning(f"look_alike_{kind}", title, detail, tone, other)


def _telling_apart(plan: Plan, other: Plan) -> str:
    """Name the arguments in which a look-alike differs, other than by spelling payee or amount."""
    if find_alteration(other):
        return ""
    action = plan.definition
    alike = (action.payee, *(action.money or ())) if action else ()
    differences = fields.changes(other.arguments_with_defaults, plan.arguments_with_defaults)
    return get_text_list([each.name for each in differences if each.name not in alike], "and")


def _escalation(
    plan: Plan, fresh: tuple[str, str] | None, related: Mapping[str, Plan]
) -> Iterator[PlanWarning]:
    code, detail = fresh or (plan.escalation, plan.escalation_detail)
    if code == "look_alike_unknown":
        if "unknown" not in related:
            detail = "The outcome of an operation just like it was unknown when this was judged."
            yield PlanWarning(code, "A look-alike was in doubt", detail)
    elif code == business_keys.ESCALATION:
        title = "A repeat from before the business key changed"
        yield PlanWarning(code, title, detail, "bad", business_keys.repeated_by(plan))
    elif code:
        yield PlanWarning(code, _ESCALATIONS.get(code, "Sent to a person"), detail)


def _changed_facts(plan: Plan, last: Plan | None, now: datetime) -> Iterator[PlanWarning]:
    facts = plan.document.facts
    earlier = last.document.facts if last and not find_alteration(last) else facts
    differences = {
        change.name: f"Since the last applied plan to this payee, {change.sentence}"
        for change in fields.changes(earlier, facts)
        if not change.name.endswith(CHANGED_AT_SUFFIX)
    }
    for name, value in facts.items():
        if name.endswith(CHANGED_AT_SUFFIX) and (when := _describe_if_recent(value, now)):
            fact = name.removesuffix(CHANGED_AT_SUFFIX)
            detail = f"{when} {differences.pop(fact, '')}".strip()
            yield PlanWarning("changed_recently", f"{_label(fact)} changed recently", detail)
    for name, detail in differences.items():
        yield PlanWarning("fact_differs", f"{_label(name)} is not as last time", detail, other=last)


def _describe_if_recent(value: Any, now: datetime) -> str:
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


def _about_payee(plan: Plan, last: Plan | None, amounts: Sequence[int]) -> Iterator[PlanWarning]:
    if plan.payee is None:
        return
    if last is None:
        detail = f"No plan of this kind has been applied for {plan.payee} before."
        yield PlanWarning("first_payee", "First time for this payee", detail)
    elif plan.amount_minor and plan.currency and not amounts:
        detail = f"No applied plan for {plan.payee} was in {plan.currency}."
        yield PlanWarning("first_currency", "First time in this currency", detail, other=last)
    elif plan.amount_minor and plan.currency:
        usual = median_low(amounts)
        if plan.amount_minor >= FAR_ABOVE_FACTOR * usual:
            detail = (
                f"It is at least {plan.amount_minor // usual:,} times the usual "
                f"{format_money(usual, plan.currency)} for {plan.payee}."
            )
            yield PlanWarning("far_above_usual", "Far above the usual amount", detail)


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize()
