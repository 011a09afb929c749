"""What an operator does with findings and periods. Callers check the person's role."""

from datetime import datetime

from django.db.models import Count

from approvals import actions
from approvals.event_types import GatewayEvent
from approvals.lifecycle import corrections, disputes, transitions
from approvals.models import Correction, Finding, Plan, Run, SignOff
from approvals.reconciliation import tables, values
from effects import events, interface
from effects.errors import InvalidInput, Refused


def explain(finding: Finding, *, actor: str, explanation: str) -> None:
    explanation = _required(explanation, "explanation")
    with tables.commit("explain_finding", finding.action) as now:
        _require_open(finding)
        _close(finding, Finding.Status.EXPLAINED, actor, now, explanation)
        event = GatewayEvent.FINDING_EXPLAINED
        events.append(finding.stream, event, now, actor=actor, explanation=explanation)


def accept(finding: Finding, counterpart: Finding, *, actor: str) -> None:
    """Accept that a record is an operation's. Later runs match the two."""
    with tables.commit("accept_match", finding.action) as now:
        _require_open(finding)
        _require_open(counterpart)
        if (finding.counterpart_id, counterpart.counterpart_id) != (counterpart.pk, finding.pk):
            raise Refused("not_suggested", "These two are not suggested as a match.")
        for each in (finding, counterpart):
            _close(each, Finding.Status.MATCHED, actor, now)
            events.append(
                each.stream,
                GatewayEvent.MATCH_ACCEPTED,
                now,
                actor=actor,
                counterpart=each.counterpart_id,
                operation=finding.plan_id or counterpart.plan_id,
                record=finding.record_id or counterpart.record_id,
            )


def correct(
    plan: Plan,
    *,
    actor: str,
    outcome: str,
    reason: str,
    evidence: str,
    finding: Finding | None = None,
) -> Correction:
    """Record what really happened beside a final status, and close the finding that showed it."""
    if outcome not in Correction.Outcome.values:
        raise InvalidInput("must be applied or not_applied", "outcome")
    reason, evidence = _required(reason, "reason"), _required(evidence, "evidence")
    action = actions.current().get(plan.action)
    with tables.commit("correct", plan.action) as now:
        plan = transitions.find(plan.id)
        if not corrections.may_have_one(plan):
            raise Refused(
                "not_correctable",
                "Only an operation at a destination that ended as applied or not applied can be "
                f"corrected. This one is {plan.status.replace('_', ' ')}.",
            )
        if finding:
            _require_open(finding)
            if finding.plan_id != plan.id:
                raise Refused("other_operation", f"{finding} is not about this operation.")
        correction = Correction.objects.create(
            plan=plan,
            finding=finding,
            outcome=outcome,
            reason=reason,
            evidence=evidence,
            actor=actor,
            at=now,
            business_key=values.business_key_of_plan(action, plan) if action else None,
        )
        events.append(
            correction.stream,
            GatewayEvent.CORRECTION_RECORDED,
            now,
            actor=actor,
            correction=correction.pk,
            operation=plan.id,
            status=plan.status,
            outcome=outcome,
            reason=reason,
            evidence=evidence,
            finding=finding and finding.pk,
        )
        disputes.review_plans_with([correction.business_key], now)
        if finding:
            _close(finding, Finding.Status.CORRECTED, actor, now, reason)
            event = GatewayEvent.FINDING_CORRECTED
            events.append(finding.stream, event, now, actor=actor, correction=correction.pk)
    return correction


def sign_off(run: Run, *, actor: str, note: str = "") -> SignOff:
    """Sign off the run's period. `run` is the one that the person was looking at."""
    note, period = interface.checked_remark(note, "note"), run.period
    with tables.commit("sign_off", period.action) as now:
        run.refresh_from_db()
        if refusal := refusal_to_sign(run):
            raise refusal
        counts = period.findings.values_list("status").annotate(Count("id")).order_by()
        events.append(
            period.stream,
            GatewayEvent.PERIOD_SIGNED_OFF,
            now,
            actor=actor,
            action=period.action,
            first_day=period.first_day.isoformat(),
            last_day=period.last_day.isoformat(),
            run=run.pk,
            source=run.source,
            as_of=events.timestamp(run.created_at) if run.began_early else None,
            digest=run.digest,
            records=run.record_count,
            matched=run.matched,
            unsettled=run.unsettled,
            totals=run.sums,
            findings=dict(counts),
            note=note,
        )
        return SignOff.objects.create(
            period=period, run=run, digest=run.digest, note=note, actor=actor, at=now
        )


def refusal_to_sign(run: Run) -> Refused | None:
    period = run.period
    if period.latest_run != run:
        return Refused("run_again", "The period has been run again. Look at the new result first.")
    if (signed := period.sign_off) and signed.run_id == run.pk:
        return Refused("signed_off", f"It is already signed off, by {signed.actor}.")
    if run.created_at < period.starts_at:
        return Refused("not_begun", "The period had not begun when it was run.")
    return what_is_left(run)


def what_is_left(run: Run) -> Refused | None:
    """Say why the run does not show its period to be reconciled, unless it does."""
    if not run.finished:
        return Refused("unfinished", "The run has not finished yet.")
    if not run.complete:
        why = f"The run is incomplete. {run.problem}"
        return Refused("incomplete", why)
    if count := run.period.findings.filter(status=Finding.Status.OPEN).count():
        are = "1 finding is" if count == 1 else f"{count:,} findings are"
        return Refused("findings_open", f"{are} still open.")
    return None


def _required(text: str, name: str) -> str:
    if not (text := interface.checked_remark(text, name)):
        raise InvalidInput("is required", name)
    return text


def _require_open(finding: Finding) -> None:
    finding.refresh_from_db()
    if not finding.open:
        by = f" by {finding.closed_by}" if finding.closed_by else ""
        state = finding.get_status_display().lower()
        raise Refused("closed", f"{finding} is closed: {state}{by}.")


def _close(
    finding: Finding, status: Finding.Status, actor: str, now: datetime, explanation: str = ""
) -> None:
    if status is not Finding.Status.MATCHED and finding.counterpart_id:
        Finding.objects.filter(id=finding.counterpart_id).update(counterpart=None)
        finding.counterpart = None
    finding.status, finding.explanation = status, explanation
    finding.closed_at, finding.closed_by = now, actor
    finding.save(update_fields=Finding.STATE)
