"""Find the plans that a person must decide, because the ledger may be wrong about earlier work.

Reconciliation found a record with the plan's business key, or an operator corrected an operation
with it. Or a plan of its sequence may not have ended as its status says.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import product

from approvals import actions, traits
from approvals.authority import business_keys, doubts
from approvals.authority.sequences import Standing
from approvals.errors import PlanAltered
from approvals.lifecycle import transitions
from approvals.models import Approval, Correction, Finding, KeyValue, Plan
from approvals.statuses import OPEN
from effects import sql
from effects.errors import Refused
from effects.models import Operation

AT_DESTINATION = "found_at_destination"
APPLIED_AFTER_ALL = "applied_after_all"
CORRECTED = "corrected"
STEP_DISPUTED = "step_disputed"
TITLES = {
    AT_DESTINATION: "Already found at the destination",
    APPLIED_AFTER_ALL: "An earlier operation was applied after all",
    CORRECTED: "An earlier operation was corrected",
    STEP_DISPUTED: "Part of its sequence may not have ended as shown",
}
_RISK = "If this is applied, it may be done twice."


@dataclass(frozen=True)
class Dispute:
    code: str
    # Agents and approvers read it, so it names no record and nothing outside the plan's sequence.
    detail: str
    since: datetime

    def objection(self, approval: Approval) -> Refused | None:
        """Return a refusal if the approval was given before this dispute was known."""
        if approval.created_at >= self.since:
            return None
        who = approval.person.get_username()
        return Refused(self.code, f"{self.detail} {who} approved before that was known.")


def of(plans: Sequence[Plan]) -> dict[str, Dispute]:
    """Find the latest dispute of each plan that has one, by its ID."""
    values = business_keys.values_under_every_key(list(_with_keys(plans)))
    digests = list({digest for some in values.values() for digest in some})
    # Nearly always there is none, and this one query says so.
    disputed = sql.query_in(
        "WITH wanted (digest) AS (VALUES {keys}) SELECT digest FROM wanted WHERE "
        "EXISTS (SELECT 1 FROM approvals_finding WHERE business_key = digest) OR "
        "EXISTS (SELECT 1 FROM approvals_correction WHERE business_key = digest)",
        digests,
    )
    found = [
        (plan_id, dispute)
        for digest, dispute in _disputes([digest for (digest,) in disputed])
        for plan_id, some in values.items()
        if digest in some
    ]
    for sequence in {plan.sequence for plan in plans if plan.sequence}:
        members = [plan.id for plan in plans if plan.sequence == sequence]
        doubted = doubts.about(Standing.of(sequence.members).plans)
        found += product(members, [Dispute(STEP_DISPUTED, d.detail, d.since) for d in doubted])
    return dict(sorted(found, key=lambda each: each[1].since))


def review_plans_with(keys: Iterable[str | None], now: datetime) -> None:
    """Have a worker judge the open plans with these business keys. Admission does so anyway."""
    holders = KeyValue.objects.filter(digest__in=list(filter(None, keys)))
    if plan_ids := list(holders.values_list("plan_id", flat=True)):
        # To wait for one that another commit is changing could be a deadlock.
        free = Plan.objects.filter(id__in=plan_ids).select_for_update(skip_locked=True, no_key=True)
        # As a subquery, PostgreSQL may run this again for every open plan.
        if locked := list(free.filter(status__in=OPEN).values_list("id", flat=True)):
            transitions.review_soon(Plan.objects.filter(id__in=locked), now)


def _with_keys(plans: Iterable[Plan]) -> Iterator[Plan]:
    for plan in plans:
        if plan.business_key and plan.action in actions.registered:
            with suppress(PlanAltered):  # It is denied for that.
                if plan.document:
                    yield plan


def _disputes(digests: list[str]) -> Iterator[tuple[str | None, Dispute]]:
    for finding in sql.load(Finding, "business_key", digests):
        if dispute := _of_finding(finding):
            yield finding.business_key, dispute
    for correction in sql.load(Correction, "business_key", digests):
        outcome = correction.get_outcome_display().lower()
        detail = f"An operation with the same business key was corrected to {outcome}."
        if correction.outcome == Correction.Outcome.APPLIED:
            detail = f"{detail} {_RISK}"
        yield correction.business_key, Dispute(CORRECTED, detail, correction.at)


def _of_finding(finding: Finding) -> Dispute | None:
    kind = finding.kind
    if kind == Finding.Kind.APPLIED_AFTER_ALL and finding.open:
        detail = (
            "The ledger has an operation with the same business key as not applied, but "
            f"reconciliation found it at the destination. {_RISK}"
        )
        return Dispute(APPLIED_AFTER_ALL, detail, finding.opened_at)
    # Explained and gone findings still count, because the write may still stand.
    is_its_own = kind == Finding.Kind.APPLIED_AFTER_ALL and _has_the_operations_key(finding)
    if finding.record_id and not is_its_own and finding.status != Finding.Status.MATCHED:
        detail = (
            "Reconciliation found a record with the same business key at the destination, which "
            f"the ledger does not account for (finding {finding.pk}). {_RISK}"
        )
        return Dispute(AT_DESTINATION, detail, finding.opened_at)
    return None


def _has_the_operations_key(finding: Finding) -> bool:
    """Say whether the record carries this operation's idempotency key, not another client's."""
    key = Operation.objects.values_list("provider_key", flat=True).get(id=finding.plan_id or "")
    sender = traits.of(actions.current().get(finding.action))
    return bool(key and finding.record_key in (key, sender.key_as_sent(key)))
