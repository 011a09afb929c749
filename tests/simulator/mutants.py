"""Rules, each broken from outside the product. None of them writes to the history."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from unittest.mock import patch

from approvals.authority import admins, caps, chain, policies
from approvals.authority.sequences import Standing
from approvals.lifecycle import admit, advance, passing, review, transitions
from approvals.lifecycle.guard import PermitGuard
from approvals.models import Permit
from approvals.policy.rules import Rule
from effects import recovery
from effects.contracts import Cause
from effects.ledger import answers, claims, outcomes, restores, rests
from effects.ledger.transaction import LockedOperation
from effects.running.lanes import Lanes


@dataclass(frozen=True)
class Mutant:
    property: int  # The one that must catch it.
    within_reach: Callable  # Whether a mix is likely to test the rule. Other seeds are skipped.
    owner: object
    name: str
    broken: Callable  # Called with the real function, then with that function's arguments.
    # For a rule of sequences, a seed that catches it. Should that change, the search goes on.
    seed: int | None = None

    def applied(self):
        real = getattr(self.owner, self.name)
        if is_property := isinstance(real, property):
            real = real.fget

        def broken(*args, **kwargs):
            return self.broken(real, *args, **kwargs)

        return patch.object(self.owner, self.name, property(broken) if is_property else broken)


MUTANTS = {}


def breaks(owner, name, *, caught_by, within_reach=lambda mix: True, staged=False, seed=None):
    """Histories with stages take longer, so only the rules that need them are sought there."""

    def is_worth_trying(mix):
        return mix.staged == staged and within_reach(mix)

    def register(broken):
        mutant = Mutant(caught_by, is_worth_trying, owner, name, broken, seed)
        MUTANTS[broken.__name__.replace("_", "-")] = mutant
        return broken

    return register


def _trusts_absence_and_stalls(where):
    def within_reach(mix):
        exposed = all(terms.lookup == "final" and not terms.keyed for terms in mix.providers)
        return exposed and mix.workers > 1 and f"stall {where}" in mix.faults

    return within_reach


def _loses_both_ways_while_an_answer_waits(mix):
    stalls = _trusts_absence_and_stalls("before the commit 'answer'")(mix)
    return stalls and not mix.outage and mix.faults.keys() >= {"request_lost", "reply_lost"}


def _cap_is_tight(mix):
    policy = mix.policies[0]
    return mix.proposals > 2 and policy.cap and policy.allow_up_to_minor >= 500


def _puts_off_keyed_resends(mix):
    return all(terms.keyed for terms in mix.providers) and "rate_limited" in mix.faults


def _has_admins(mix):
    return mix.policies[0].admin_quorum


def _asks_about_some_steps(mix):
    return mix.policies[0].allow_up_to_minor < 300


def _tightens_the_policy(mix):
    first, second = mix.policies
    return "policy" in mix.changes and second.allow_up_to_minor < first.allow_up_to_minor


def _has_an_outage(mix):
    return mix.outage and mix.proposals


@breaks(recovery, "proves_absence", caught_by=1)
def resend_after_empty_lookup(real, evidence):
    return real(evidence) or (evidence.status == "unknown" and evidence.senders_had_stopped)


@breaks(recovery.Situation, "key_lives", caught_by=1)
def ignore_key_lifetime(real, situation, for_seconds=0):
    return True


@breaks(answers, "record", caught_by=1, within_reach=_loses_both_ways_while_an_answer_waits)
def accept_stale_probe(real, gate, claim, answer):
    class AnyToken(str):
        def __eq__(self, other):
            return True

    return real(gate, replace(claim, token=AnyToken()), answer)


@breaks(
    LockedOperation,
    "end_lost_lease",
    caught_by=1,
    within_reach=_trusts_absence_and_stalls("before it sends"),
)
def take_lost_lease_for_death(real, locked):
    real(locked)
    for attempt in locked.attempts:
        attempt.stopped_at = attempt.stopped_at or locked.now


@breaks(claims, "guard_refusal", caught_by=2)
def skip_guard_on_resend(real, locked, *registered):
    return None if locked.attempts else real(locked, *registered)


@breaks(PermitGuard, "refusal", caught_by=2)
def compare_policy_content(real, guard, operation, now):
    active, pinned = policies.active(), Permit.objects.get(plan=operation.id).revision
    same_text = pinned.digest == active.digest
    with patch.object(policies, "active", lambda: pinned if same_text else active):
        return real(guard, operation, now)


@breaks(chain, "defect", caught_by=2)
def count_expired_approval(real, approval, plan, now):
    approval.expires_at = plan.expires_at
    return real(approval, plan, now)


@breaks(Rule, "stages_for", caught_by=2, staged=True)
def skip_a_stage(real, rule, proposal):
    stages = real(rule, proposal)
    return stages[1:] or stages


@breaks(review, "_note_chain", caught_by=2, staged=True, within_reach=lambda mix: mix.absences)
def revive_a_void_approval(real, locked, followed):
    real(locked, replace(followed, void={}))


@breaks(chain, "_escalates_at", caught_by=2, staged=True)
def fall_back_early(real, stage, opened_at):
    return real(stage, opened_at) and opened_at


@breaks(chain._Count, "add", caught_by=2, staged=True)
def count_a_person_in_two_stages(real, count, approval):
    refusal, again = real(count, approval), copy(approval)
    if not refusal and (following := count.stages[count._place_of(approval) + 1 :]):
        again.stage, count._repeats = following[0].name, lambda approval: False
        if not real(count, again):
            count.counted[count.places[again.stage]].pop()  # A permit lists each approval once.
    return refusal


@breaks(outcomes, "_refusal_is_final", caught_by=3)
def take_refused_retry_as_final(real, locked, contract, outcome):
    return True


@breaks(outcomes, "_leave_open", caught_by=3, within_reach=_puts_off_keyed_resends)
def take_try_later_for_absence(real, locked, registration, claim, outcome, details):
    if outcome.cause is Cause.TRY_LATER:
        locked.rule_out_attempts()
    real(locked, registration, claim, outcome, details)


@breaks(caps, "within", caught_by=4, within_reach=_cap_is_tight)
def leave_unknown_out_of_caps(real, cap, end):
    return real(cap, end).exclude(plan__status__in=["unknown", "quarantined"])


@breaks(claims, "is_held", caught_by=5)
def never_end_a_lease(real, locked):
    return locked.operation.lease_token is not None


@breaks(claims, "_did_nothing", caught_by=6, within_reach=_has_an_outage)
def spend_attempts_on_an_outage(real, attempt):
    return False


@breaks(Lanes, "_claim", caught_by=7)
def claim_ahead_of_sending(real, lanes, lane, claim, dispatcher, turn):
    lanes._reserve = lambda *arguments: 2 * Lanes._reserve(lanes, *arguments)
    steps = real(lanes, lane, claim, dispatcher, turn)
    for step in steps[claim.threads :]:
        lanes._call(lane, dispatcher, step)
    return steps[: claim.threads]


@breaks(rests, "_fail", caught_by=8, within_reach=_has_an_outage)
def keep_retry_after_to_one_plan(real, rest, operation_id, report, now):
    real(rest, operation_id, replace(report, retry_after_seconds=None), now)


@breaks(admins, "route", caught_by=9, staged=True, within_reach=_has_admins)
def let_an_admin_agree_alone(real, quorum):
    return real(1)


@breaks(admins, "must_agree", caught_by=9, staged=True, within_reach=_has_admins)
def let_an_admin_act_at_once(real):
    return False


@breaks(restores, "put_in_doubt", caught_by=1, within_reach=lambda mix: mix.restores, seed=14)
def trust_a_restored_backup(real, locked, gap, contract):
    pass


@breaks(transitions, "advance_soon", caught_by=6, seed=28)
def never_make_the_next_step_due(real, plans, now):
    pass


@breaks(Standing, "unsettled", caught_by=10, seed=3)
def go_on_past_a_doubt(real, standing):
    plan = real(standing)
    return None if plan and plan.status == "unknown" else plan


@breaks(Standing, "required", caught_by=11, within_reach=_asks_about_some_steps, seed=17)
def start_before_all_is_approved(real, standing):
    return real(standing)[:1]


@breaks(admit, "_within_its_sequence", caught_by=11, within_reach=_tightens_the_policy, seed=918)
def trust_the_last_review_of_later_steps(real, locked, verdict):
    return verdict


@breaks(Standing, "of", caught_by=12, seed=19)
def undo_a_refused_step(real, plans):
    steps = real(plans).steps
    refused = [s.undo for s in steps if s.plan.status == "not_applied" and s.undo and s.undo.open]

    class Undoing(Standing):
        unwanted = property(lambda self: [p for p in super().unwanted if p not in refused])
        _undos_left = property(lambda self: refused + super()._undos_left)

    return Undoing(steps)


@breaks(Standing, "next", caught_by=13, seed=69)
def undo_while_in_doubt(real, standing):
    if standing.cause and standing.unsettled:
        undos = [step.undo for step in standing.steps if step.applied and step.undo]
        return next((undo for undo in reversed(undos) if undo.status == "approved"), None)
    return real(standing)


@breaks(Standing, "_undos_left", caught_by=14, seed=7)
def undo_first_first(real, standing):
    return real(standing)[::-1]


@breaks(passing, "_value", caught_by=15, seed=2)
def pass_the_first_steps_value(real, reference, operation_id):
    return real(reference, operation_id and f"{operation_id.partition('@')[0]}@a")


@breaks(advance, "_put_on_the_desk", caught_by=16, seed=18)
def keep_what_stands_off_the_desk(real, sequence, standing):
    pass


@breaks(Standing, "stands", caught_by=16, seed=18)
def forget_a_step_without_an_undo(real, standing):
    return [s.plan for s in standing.steps if s.undo and s.plan in real(standing)]
