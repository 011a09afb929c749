"""What plans can be searched for. `indexing` must index whatever these look up."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import IsNull

from approvals.models import Approval, Plan
from approvals.search import terms, texts
from approvals.search.terms import AllOf, AnyOf, Facet, Lookup
from approvals.search.texts import Text
from approvals.statuses import OPEN, Status
from effects import canonical
from effects.models import Operation


@dataclass(frozen=True)
class Condition:
    """A filter that is cheap to check on one plan, and a lookup that finds all that it matches."""

    q: Q = field(default_factory=Q)
    lookup: Lookup = field(default_factory=AllOf)
    # What the database cannot check. A plan must pass these too.
    tests: tuple[Callable[[Text], bool], ...] = ()

    def __and__(self, other: "Condition") -> "Condition":
        lookup = AllOf((self.lookup, other.lookup))
        return Condition(self.q & other.q, lookup, self.tests + other.tests)

    def __or__(self, other: "Condition") -> "Condition":
        if self.tests or other.tests:
            raise ValueError("A condition with tests cannot be one of two alternatives.")
        return Condition(self.q | other.q, AnyOf((self.lookup, other.lookup)))

    def passes(self, text: Text) -> bool:
        return all(test(text) for test in self.tests)

    def filter(self, plans: QuerySet[Plan]) -> QuerySet[Plan]:
        """Check each of these plans, without the index."""
        plans = plans.filter(self.q)
        if not self.tests:
            return plans
        return plans.filter(id__in=[text.id for text in texts.of(plans) if self.passes(text)])


def action(name: str) -> Condition:
    return Condition(Q(action=name), terms.having(Facet.ACTION, name))


def agent(name: str, *, any_case: bool = False) -> Condition:
    q = Q(agent__name__iexact=name) if any_case else Q(agent=name)
    return Condition(q, terms.having(Facet.AGENT, name))


def payee(part: str) -> Condition:
    return Condition(_containing("payee", part), terms.containing(part))


def currency(code: str) -> Condition:
    return Condition(Q(currency=code), terms.having(Facet.CURRENCY, code))


def amount(least: int | None, most: int | None) -> Condition:
    bounds = {"amount_minor__gte": least, "amount_minor__lte": most}
    q = Q(**{name: value for name, value in bounds.items() if value is not None})
    return Condition(q, terms.amount_between(least, most))


def status(name: str) -> Condition:
    return Condition(Q(status=name), terms.ending_with(Facet.STATUS, [name]))


def shown_status(name: str, now: datetime) -> Condition:
    """Match the status that the inbox shows: expired as soon as its time has passed."""
    stored, lapsed = status(name), Q(status__in=OPEN, expires_at__lte=now)
    q = stored.q | lapsed if name == Status.EXPIRED else stored.q & ~lapsed
    return Condition(q, stored.lookup)


def operation(text: str) -> Condition:
    """Match part of a plan's ID, or the whole of its provider's reference."""
    referenced = Operation.objects.filter(id=OuterRef("id"), provider_operation_id__iexact=text)
    by_reference = Condition(_exists(referenced), terms.ending_with(Facet.REFERENCE, [text]))
    return Condition(Q(id__icontains=text), terms.containing(text)) | by_reference


def decided_by(person: Any) -> Condition:
    """Match plans that the person with this primary key approved, declined or amended."""
    approved = _exists(Approval.objects.filter(plan=OuterRef("id"), person=person))
    q = Q(declined_by=person) | approved | _amended_by([person])
    return Condition(q, terms.ending_with(Facet.DECIDER, [person]))


def involving(name: str) -> Condition:
    """Match plans that the person was the subject of, or approved, declined, amended or settled."""
    model = get_user_model()
    named = model._base_manager.filter(**{f"{model.USERNAME_FIELD}__iexact": name})
    people = list(named.values_list("pk", flat=True))
    approved = Approval.objects.filter(plan=OuterRef("id"))
    took_part = (
        Q(subject__in=people)
        | Q(declined_by__in=people)
        | Q(amended_by__in=people)
        # Negated, or SQLite may read all that the person approved to find one plan's approvals.
        | _exists(approved.exclude(~Q(person__in=people), ~Q(seat__in=people)))
        | _amended_by(people)
    )
    settled = Operation.objects.filter(
        id=OuterRef("id"),
        reason="operator",
        evidence__istartswith=f'{{"actor":{canonical.encode(name)},',
    )
    as_operator = Condition(_exists(settled), terms.ending_with(Facet.OPERATOR, [name]))
    return Condition(took_part, terms.ending_with(Facet.PERSON, people)) | as_operator


def _containing(column: str, part: str) -> Q:
    """Ignore case in any script. SQLite, and PostgreSQL in the C locale, do so only in ASCII."""
    if part.isascii():
        return Q(**{f"{column}__icontains": part})
    spellings = (sorted({each, each.lower(), each.upper()}) for each in part)
    pattern = "".join(f"(?:{'|'.join(map(re.escape, each))})" for each in spellings)
    return Q(**{f"{column}__regex": pattern})


def _amended_by(people: Iterable[Any]) -> Q:
    return _exists(Plan.objects.filter(predecessor=OuterRef("id"), amended_by__in=people))


def _exists(rows: QuerySet[Any]) -> Q:
    """Test each plan by itself. For EXISTS, PostgreSQL may first hash the rows of all plans."""
    return Q(IsNull(Subquery(rows.values("pk")[:1]), False))
