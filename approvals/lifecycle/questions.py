"""An approver's questions about a plan, and its agent's replies.

Both are stored only as events in the plan's stream. Neither changes the plan, its status or its
approvals. An amended plan starts without questions.
"""

from dataclasses import dataclass, replace
from datetime import datetime

from django.contrib.auth import get_user_model
from django.contrib.auth.models import User

from approvals.authority import approvers, readers
from approvals.event_types import GatewayEvent
from approvals.lifecycle import decide, propose, review, transitions
from approvals.lifecycle.transitions import LockedPlan
from approvals.models import Agent, Plan
from approvals.notifications import outbox, wording
from approvals.statuses import OPEN
from effects import events
from effects.errors import InvalidInput, Refused
from effects.host import wakeups

# Every answer about a waiting plan repeats them all. Each takes one reply, so this bounds both.
MAX_QUESTIONS = 20


@dataclass(frozen=True)
class Question:
    id: int  # Counted from 1 in each plan.
    text: str
    asked_by: str
    asked_at: datetime
    reply: str | None = None
    replied_at: datetime | None = None


def about(plan: Plan) -> list[Question]:
    """List the plan's questions with their replies, the oldest first."""
    types = (GatewayEvent.QUESTION_ASKED, GatewayEvent.REPLY_GIVEN)
    found: dict[int, Question] = {}
    for event in events.history(plan.stream).filter(type__in=types):
        number, text = event.data["question"], event.data["text"]
        if event.type == GatewayEvent.QUESTION_ASKED:
            found[number] = Question(number, text, event.actor or "", event.at)
        else:
            found[number] = replace(found[number], reply=text, replied_at=event.at)
    return list(found.values())


def ask(plan_id: str, person: User, text: str) -> Question:
    """Record a question and wake the agent. Asking it again before the reply changes nothing."""
    text, name = _checked(text), person.get_username()
    with transitions.lock("ask", decide.find(plan_id, person)) as locked:
        plan = locked.plan
        chain = _require_open(locked, "question").chain
        if not (chain and chain.stages):
            raise Refused("approved", "Policy allowed this plan, so no approver decides it.")
        approvers.seat_to_decline(person, plan, chain)
        if plan.is_administrative:
            raise Refused("no_agent", "An admin asked for this change, so no agent can reply.")
        asked = about(plan)
        for each in asked:
            if (each.asked_by, each.text, each.reply) == (name, text, None):
                return each
        if len(asked) >= MAX_QUESTIONS:
            raise Refused(
                "too_many_questions",
                f"A plan takes {MAX_QUESTIONS} questions at most. If in doubt, decline it.",
            )
        question = Question(len(asked) + 1, text, name, locked.now)
        locked.note(GatewayEvent.QUESTION_ASKED, name, question=question.id, text=text)
        wakeups.notify(plan.stream, *([plan.sequence.topic] if plan.sequence else []))
    return question


def reply(
    agent: Agent, operation_id: str, text: str, question_id: int | None = None
) -> tuple[Plan, bool]:
    """Record a reply, by default to the oldest question without one. Also say if it is a repeat."""
    text = _checked(text)
    with transitions.lock("reply", transitions.find(f"{agent.name}/{operation_id}")) as locked:
        plan = locked.plan
        meant = [each for each in about(plan) if question_id in (None, each.id)]
        # First, so that a resent reply never lands on a later question, which it does not answer.
        if any(each.reply == text for each in meant):
            return plan, True
        _require_open(locked, "reply")
        question = _first_unanswered(meant, question_id)
        actor = f"agent:{agent.name}"
        locked.note(GatewayEvent.REPLY_GIVEN, actor, question=question.id, text=text)
        _tell_asker(locked, question, text)
    return plan, False


def _checked(text: str) -> str:
    propose.check_text(text, "text")
    if not text.strip():
        raise InvalidInput("must not be empty", "text")
    return text.strip()


def _require_open(locked: LockedPlan, noun: str) -> review.Verdict:
    """Refuse a plan that is admitted or has ended, even if no worker has recorded its end yet."""
    plan = locked.plan
    verdict = review.judge(locked) if plan.open else None
    if verdict and verdict.status in OPEN:
        return verdict
    status, detail = (verdict.status, verdict.detail) if verdict else (plan.status, plan.detail)
    words = status.replace("_", " ")
    raise Refused(status, f"This plan takes no {noun} now, because it is {words}. {detail}")


def _first_unanswered(meant: list[Question], question_id: int | None) -> Question:
    if question := next((each for each in meant if each.reply is None), None):
        return question
    if question_id is None:
        raise Refused("conflict", "No question about this plan is waiting for a reply.")
    if not meant:
        raise InvalidInput("is not the `id` of one of this operation's `questions`", "question")
    raise Refused("conflict", f"Question {question_id} already has another reply, which stands.")


def _tell_asker(locked: LockedPlan, question: Question, text: str) -> None:
    people = get_user_model()
    asker = people._default_manager.filter(**{people.USERNAME_FIELD: question.asked_by}).first()
    if asker and readers.may_read(asker, locked.plan, locked.now):
        outbox.queue_mail(asker, *wording.reply_mail(locked.plan, question.text, text))
