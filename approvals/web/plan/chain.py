"""A plan's chain as its page draws it: who has approved each stage, and who still can."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from approvals.authority import chain_wording
from approvals.authority.chain import Chain, Need, Progress, defect
from approvals.models import Approval, Plan
from approvals.policy.stages import Decider, Stage
from approvals.web.plan.state import PlanState, is_confirmation
from effects.errors import Refused


@dataclass(frozen=True)
class Given:
    approval: Approval
    is_confirmation: bool
    groups: Sequence[str] = ()  # Those of its stage that it was given for, while they are known.


@dataclass(frozen=True)
class Wanted:
    what: str
    who: str  # Empty if nobody can give it.


@dataclass(frozen=True)
class Fallback:
    group: str
    who: str
    seconds: int | None
    starts_at: datetime | None  # None until the stage opens.
    has_started: bool


@dataclass(frozen=True)
class Step:
    name: str
    given: Sequence[Given]
    wanted: Sequence[Wanted] = ()
    fallback: Fallback | None = None
    progress: str = ""  # "met", "open" or "later". Empty if the plan has no chain any longer.


@dataclass(frozen=True)
class Outline:
    steps: Sequence[Step]
    void: Sequence[str] = ()  # Why each approval that no longer counts does not.
    dead_end: str = ""

    @property
    def open_number(self) -> int | None:
        return next((n for n, step in enumerate(self.steps, 1) if step.progress == "open"), None)


def of(state: PlanState) -> Outline:
    plan, chain, expires_at = state.plan, state.verdict.chain, state.verdict.expires_at
    stored = list(plan.approvals.select_related("person", "seat").order_by("id"))
    if not (chain and expires_at):
        return _as_recorded(plan, stored, state.now)
    void = _reasons(chain.void.get(each) or defect(each, plan, state.now) for each in stored)
    if state.stranded:  # No number of approvals would do, so nobody is shown as asked.
        return Outline(_by_stage(plan, chain.approvals), void)
    ahead = ahead_of(chain, expires_at)
    return Outline(ahead.steps, void, ahead.dead_end)


def ahead_of(chain: Chain, expires_at: datetime) -> Outline:
    """Outline a chain by itself, as for an amendment that has not been stored."""
    steps = [_step(chain, each, expires_at) for each in chain.stages]
    return Outline(steps, dead_end=chain_wording.dead_end(chain, expires_at))


def _as_recorded(plan: Plan, stored: Sequence[Approval], now: datetime) -> Outline:
    """Outline a plan that has ended or been admitted. Today's policy has no bearing on it."""
    standing = [a for a in stored if not a.revoked_at and (a.consumed_at or not plan.admitted)]
    void = _reasons(defect(each, plan, now) for each in stored if each.revoked_at)
    return Outline(_by_stage(plan, standing), void)


def _reasons(refusals: Iterable[Refused | None]) -> list[str]:
    return list(dict.fromkeys(each.message for each in refusals if each))


def _by_stage(plan: Plan, approvals: Iterable[Approval]) -> list[Step]:
    return [
        Step(name, [Given(each, is_confirmation(each, plan)) for each in given])
        for name, given in groupby(approvals, key=lambda each: each.stage)
    ]


def _step(chain: Chain, each: Progress, expires_at: datetime) -> Step:
    confirms = each.stage.role is Decider.SUBJECT
    given = [Given(one, confirms, _groups(one, each.stage)) for one in each.approvals]
    wanted = [Wanted(chain_wording.need(each, need), _who(need)) for need in each.needs]
    progress = "open" if each is chain.open else "later" if each.needs else "met"
    return Step(each.stage.name, given, wanted, _fallback(each, chain.now, expires_at), progress)


def _who(need: Need) -> str:
    """Join the names with "and" where every one of them must approve."""
    return chain_wording.names(need.seats, "and" if len(need.seats) <= need.missing else "or")


def _groups(approval: Approval, stage: Stage) -> list[str]:
    held = approval.groups or ()
    own = [group for group in stage.groups if group in held]
    return own or [group for group in held if group == stage.fallback_group]


def _fallback(each: Progress, now: datetime, expires_at: datetime) -> Fallback | None:
    stage = each.stage
    if not (each.needs and stage.fallback_group and each.can_escalate(now, expires_at)):
        return None
    who, started = chain_wording.names(each.fallback), each.has_escalated(now)
    return Fallback(stage.fallback_group, who, stage.fallback_seconds, each.escalates_at, started)
