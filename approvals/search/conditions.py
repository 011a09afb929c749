"""What plans can be searched for. `indexing` must index whatever these look up."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce
from operator import or_
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import Concat
from django.db.models.lookups import IsNull

from approvals.models import Approval, Plan
from approvals.search import terms, texts
from approvals.search.terms import AllOf, AnyOf, Facet, Lookup
from approvals.search.texts import Text
from approvals.statuses import OPEN, Status
from effects import canonical
from effects.events import OPERATION_PREFIX, LedgerEvent, stream_of
from effects.models import Event, Operation

#: The events that name an operator as their actor, if one gave the verdict.
VERDICTS = (LedgerEvent.CONFIRMED, LedgerEvent.REJECTED, LedgerEvent.RETRY_AUTHORISED)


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
    """Match part of the payee, or of its name."""
    folded = terms.fold(part)

    def test(text: Text) -> bool:
        return folded in terms.fold(text.payee or "") or folded in terms.fold(text.payee_name)

    return Condition(lookup=terms.containing(part), tests=(test,))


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
    """Match part of a plan's ID, or the whole of one of its values, such as an invoice's number.

    The provider's key and reference count as values, and so do the identifiers in its result.
    """
    in_plan = Condition(
        Q(id__icontains=text) | _has_value("canonical", text), terms.containing(text)
    )
    named = Q(provider_operation_id__iexact=text) | Q(provider_key__iexact=text)
    if terms.IDENTIFIER.fullmatch(text):
        named |= _has_value("output", text)
    sent = Operation.objects.filter(named, id=OuterRef("id"))
    return in_plan | Condition(_exists(sent), terms.ending_with(Facet.REFERENCE, [text]))


def decided_by(person: Any) -> Condition:
    """Match plans that the person with this primary key approved, declined or amended."""
    approved = _exists(Approval.objects.filter(plan=OuterRef("id"), person=person))
    q = Q(declined_by=person) | approved | _amended_by([person])
    return Condition(q, terms.ending_with(Facet.DECIDER, [person]))


def involving(name: str) -> Condition:
    """Match plans that the person was the subject of, decided, settled or had sent again."""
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
    settled = Event.objects.filter(
        stream=Concat(Value(OPERATION_PREFIX), OuterRef("id")),
        type__in=VERDICTS,
        body__istartswith=f'{{"actor":{canonical.encode(name)},',
    )
    as_operator = Condition(_exists(settled), terms.ending_with(Facet.OPERATOR, [name]))
    return Condition(took_part, terms.ending_with(Facet.PERSON, people)) | as_operator


def verdicts(plan_ids: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """Yield the plan's ID, the event's type and the operator of each verdict on these plans."""
    given = Event.objects.filter(stream__in=map(stream_of, plan_ids), type__in=VERDICTS)
    given = given.exclude(body__startswith='{"actor":null').order_by("stream", "sequence")
    for stream, kind, body in given.values_list("stream", "type", "body"):
        with suppress(ValueError, LookupError, TypeError):  # `audit verify` reports damage.
            yield stream.removeprefix(OPERATION_PREFIX), kind, str(json.loads(body)["actor"])


def _has_value(column: str, text: str) -> Q:
    """Match JSON in which some member is this text or number, whole."""
    spellings = [f":{canonical.encode(text)}"]
    if text.isdigit():
        spellings += [f":{text},", f":{text}}}"]
    return reduce(or_, (Q(**{f"{column}__icontains": each}) for each in spellings))


def _amended_by(people: Iterable[Any]) -> Q:
    return _exists(Plan.objects.filter(predecessor=OuterRef("id"), amended_by__in=people))


def _exists(rows: QuerySet[Any]) -> Q:
    """Test each plan by itself. For EXISTS, PostgreSQL may first hash the rows of all plans."""
    return Q(IsNull(Subquery(rows.values("pk")[:1]), False))
